//! The examples at the end of each command's help.

use clap::Command;

const EXAMPLES: &str = r#"
dropgate demo --seconds 10
dropgate demo --kafka --config fleet/dropgate.toml
dropgate init my-fleet
dropgate init --name billing
dropgate dev
dropgate gate
dropgate gate --id gate-0 --listen 0.0.0.0:9470
dropgate gate --start-from resume
dropgate ready
dropgate check --contract summary examples/good.json
dropgate check --contract summary.v2 --output json drops.jsonl
dropgate send --contract summary examples/good.json
dropgate send --contract summary --unchecked examples/bad.json
dropgate mcp --agent reader --contract summary
dropgate mcp --config /srv/fleet/dropgate.toml --operator
dropgate tail --follow
dropgate tail --route dropgate --output json
dropgate tail --contract summary --run run-7 --since 2h
dropgate trace --stamp document_id=doc-7
dropgate trace --run run-7 --since 2h
dropgate stage classifier --contract summary --post http://127.0.0.1:8080 --concurrency 256
dropgate stages
dropgate stages reset classifier --to 2h --dry-run
dropgate stages reset indexer --contract summary --to latest
dropgate stages forget classifier
dropgate schemas lint
dropgate schemas compat summary --mode full
dropgate schemas gen python --out agents
dropgate schemas gen rust --out src --check
dropgate schemas lock --check
dropgate schemas register
dropgate schemas import published/avro schemas/order.schema.json
dropgate schemas import --pydantic models.py:Filing --update
dropgate schemas pull
dropgate schemas pull orders-value refunds-value
dropgate dlq summary --since 2h
dropgate dlq ls --reason rule_failed --agent reader --limit 10
dropgate dlq show drops.staging/3/17
dropgate dlq replay --rule cites_a_source --dry-run
dropgate dlq replay --all --exec 'jq -c ".confidence /= 100"'
dropgate dlq replay --stage classifier
dropgate dlq discard --agent old-reader --why "its documents were read again"
dropgate dlq reopen --agent old-reader
dropgate dlq export --contract summary
dropgate dlq purge --before 30d --dry-run
dropgate dlq set-aside drops.staging/3/17 --why "no registry has its id"
dropgate backtest --contracts proposed --since 7d
dropgate audit
dropgate audit --stage classifier
dropgate accept-topic drops.sink --why "deleted by mistake"
dropgate doctor
dropgate doctor --acls --gate User:gate --producer User:agents --reader User:search --stage User:agents --operator User:oncall
dropgate run --timeout 10m --report summary.json --contract summary -- python agent.py
dropgate run --harvest notes --exit 75=infra_failed -- ./crawl.sh
dropgate runs --ending lost,killed --since 2h
dropgate runs flush
dropgate completions bash
"#;

/// A command with subcommands shows the first example of each.
pub fn add_to(command: Command, path: &str) -> Command {
    let under = |path: String| EXAMPLES.lines().filter(move |line| format!("{line} ").starts_with(&format!("{path} ")));
    let examples: Vec<&str> = if command.is_subcommand_required_set() {
        command.get_subcommands().filter_map(|inner| under(format!("{path} {}", inner.get_name())).next()).collect()
    } else {
        under(path.into()).collect()
    };
    let rest = command.get_after_help().map(|text| format!("\n\n{text}")).unwrap_or_default();
    let command = command.after_help(format!("Examples:\n  {}{rest}", examples.join("\n  ")));
    command.mut_subcommands(|inner| {
        let path = format!("{path} {}", inner.get_name());
        add_to(inner, &path)
    })
}
