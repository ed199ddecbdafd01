//! A Kafka client with its login. Every client that reaches a broker is created here.

use std::fmt::Display;
use std::ops::Deref;

use rdkafka::ClientConfig;
use rdkafka::admin::AdminClient;
use rdkafka::bindings as c;
use rdkafka::client::DefaultClientContext;
use rdkafka::config::FromClientConfigAndContext;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::producer::{BaseProducer, Producer, ProducerContext, ThreadedProducer};

use super::renewer::Subscription;
use crate::BusError;
use crate::error::Context;
use crate::login::Login;

pub(super) trait Native {
    fn native_ptr(&self) -> *mut c::rd_kafka_t;
}

impl Native for AdminClient<DefaultClientContext> {
    fn native_ptr(&self) -> *mut c::rd_kafka_t {
        self.inner().native_ptr()
    }
}

impl<C: ConsumerContext> Native for BaseConsumer<C> {
    fn native_ptr(&self) -> *mut c::rd_kafka_t {
        self.client().native_ptr()
    }
}

impl<C: ProducerContext> Native for BaseProducer<C> {
    fn native_ptr(&self) -> *mut c::rd_kafka_t {
        self.client().native_ptr()
    }
}

impl<C: ProducerContext + 'static> Native for ThreadedProducer<C> {
    fn native_ptr(&self) -> *mut c::rd_kafka_t {
        self.client().native_ptr()
    }
}

pub(super) struct Connected<T> {
    /// It comes before the client, which must outlive it.
    tokens: Option<Subscription>,
    client: T,
}

impl<T: Native> Connected<T> {
    pub fn new<C: rdkafka::ClientContext>(settings: &ClientConfig, context: C) -> Result<Self, BusError>
    where
        T: FromClientConfigAndContext<C>,
    {
        const ACTION: &str = "create a Kafka client";
        let mut settings = settings.clone();
        let login = Login::take_from(&mut settings).map_err(|problem| format!("`kafka` {problem}")).context(ACTION)?;
        let client: T = settings.create_with_context(context).context(ACTION)?;
        // SAFETY: the subscription is dropped before the client.
        let tokens = login.map(|login| unsafe { Subscription::new(login, client.native_ptr()) });
        Ok(Self { tokens: tokens.transpose().context(ACTION)?, client })
    }

    /// The cause of a request's failure. A client without a token only says that it has no connection.
    pub fn explain(&self, failure: impl Display) -> String {
        self.tokens.as_ref().and_then(Subscription::problem).unwrap_or_else(|| failure.to_string())
    }
}

impl<T> Deref for Connected<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.client
    }
}
