//! `dropgate mcp`: the tools on standard input and output, with a door of its own.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use dropgate_bus::Project;
use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::{ServerInitializeError, serve_server};
use rmcp::transport::Transport;
use tokio::sync::{mpsc, watch};

use super::catalog::{self, Target};
use super::folder::FollowedFolder;
use super::handler::Handler;
use super::lines::{self, Line};
use super::operator::OperatorTools;
use super::options::McpOptions;
use crate::door::HttpDoor;
use crate::threads::{self, STACK_BYTES, blocking};

const TOOL_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The time that the broker gets, at the end, to take the drops that are still on their way.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum StdioError {
    /// An option names a route or a contract that the project does not have.
    #[error("{0}")]
    Options(String),
    #[error("cannot start the MCP server: {0}")]
    Start(#[from] io::Error),
    #[error("the client did not begin as MCP requires, or has closed its end")]
    Handshake,
}

/// Serves one MCP client until standard input ends, or until `await_stop` returns on a thread of its own.
pub fn serve_mcp_on_stdio(
    project: Arc<Project>,
    options: McpOptions,
    await_stop: impl FnOnce() + Send + 'static,
) -> Result<(), StdioError> {
    options.check_names(&project).map_err(|cause| StdioError::Options(cause.to_string()))?;
    let transport = Stdio::open(project.config.http.max_body_bytes)?;
    let (stop, stopping) = watch::channel(false);
    std::thread::Builder::new().name("mcp-stop".into()).spawn(move || {
        await_stop();
        stop.send_replace(true);
    })?;
    let folder = Mutex::new(FollowedFolder::new(project));
    let door = HttpDoor::new(move || folder.lock().current(), stopping.clone());
    let (tools_changed, tool_changes) = watch::channel(());
    let handler = Handler {
        door: door.clone(),
        operator: options.has_operator_tools.then(|| OperatorTools::new(door.clone(), None, stopping.clone()).into()),
        options: options.into(),
        caller: None,
        bound_agent: None,
        tool_changes: Some(tool_changes),
    };

    let runtime = threads::runtime()?;
    runtime.spawn(watch_tools(handler.clone(), tools_changed));
    let result = runtime.block_on(serve(handler, transport, stopping));
    // A thread may still be waiting for a broker that is away.
    runtime.shutdown_background();
    door.drain(Instant::now() + DRAIN_TIMEOUT);
    result
}

async fn serve(handler: Handler, transport: Stdio, mut stopping: watch::Receiver<bool>) -> Result<(), StdioError> {
    let started = tokio::select! {
        started = serve_server(handler, transport) => started,
        _ = stopping.wait_for(|stopping| *stopping) => return Ok(()),
    };
    let service = match started {
        Ok(service) => service,
        Err(ServerInitializeError::ConnectionClosed(_)) => return Ok(()),
        // The SDK's text would quote the client's message.
        Err(_) => return Err(StdioError::Handshake),
    };
    let cancellation = service.cancellation_token();
    tokio::spawn(async move {
        if stopping.wait_for(|stopping| *stopping).await.is_ok() {
            cancellation.cancel();
        }
    });
    // Whatever has ended it, the SDK has first answered the calls that were under way.
    let _ = service.waiting().await;
    Ok(())
}

/// Signals each change of the tools: an edit in the folder, or a rollout that gives a bare name a new version.
async fn watch_tools(handler: Handler, changed: watch::Sender<()>) {
    let mut known: Option<Vec<Target>> = None;
    loop {
        let Handler { door, options, .. } = handler.clone();
        let Ok(current) = blocking(move || Ok(catalog::list(&door.project(), &options))).await else { return };
        let is_same = |(a, b): (&Target, &Target)| a.tool == b.tool && Arc::ptr_eq(&a.contract, &b.contract);
        if known.is_some_and(|known| known.len() != current.len() || !known.iter().zip(&current).all(is_same)) {
            changed.send_replace(());
        }
        known = Some(current);
        tokio::time::sleep(TOOL_POLL_INTERVAL).await;
    }
}

/// The SDK's own transport for stdio cannot hand over a call's arguments as text.
struct Stdio {
    messages: mpsc::Receiver<Box<ClientJsonRpcMessage>>,
}

impl Stdio {
    fn open(max_bytes: usize) -> io::Result<Self> {
        let (sender, messages) = mpsc::channel(1);
        std::thread::Builder::new().name("mcp-input".into()).stack_size(STACK_BYTES).spawn(move || {
            if let Err(error) = read_messages(&sender, max_bytes) {
                tracing::warn!(%error, "lost the MCP client");
            }
        })?;
        Ok(Self { messages })
    }
}

fn read_messages(sender: &mpsc::Sender<Box<ClientJsonRpcMessage>>, max_bytes: usize) -> io::Result<()> {
    let mut input = io::stdin().lock();
    while let Some(line) = lines::read(&mut input, max_bytes)? {
        match line {
            Line::Invalid { error, id } => write(&ServerJsonRpcMessage::error(error, id))?,
            Line::Message(message) => {
                if sender.blocking_send(message).is_err() {
                    break;
                }
            }
        }
    }
    Ok(())
}

fn write(message: &ServerJsonRpcMessage) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    let mut output = io::stdout().lock();
    output.write_all(&line)?;
    output.flush()
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        // The thread writes the whole line even if this future is dropped.
        let written = tokio::task::spawn_blocking(move || write(&message));
        async { written.await? }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.messages.recv().await.map(|message| *message)
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
