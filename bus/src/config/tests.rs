use std::path::Path;

use dropgate_config::{Config, Scope};
use dropgate_schemas::{Contracts, Lock};

use crate::kafka::Librdkafka;
use crate::{Project, Registry};

fn parse(text: &str) -> Result<Config, Vec<String>> {
    Config::parse(text, Path::new("etc"), Scope::Configured, &Librdkafka)
}

fn problems(text: &str) -> Vec<String> {
    parse(text).err().expect("the config is refused")
}

#[test]
fn an_empty_config_has_one_route_and_the_built_in_one() {
    let config = parse("").unwrap();
    let routes: Vec<_> = config.routes.iter().map(|route| (route.staging.as_str(), route.group.as_str())).collect();
    assert_eq!(routes, [("drops.staging", "dropgate.drops"), ("dropgate.staging", "dropgate.dropgate")]);
    assert_eq!(config.contracts, Path::new("etc/contracts"));
}

#[test]
fn kafka_properties_are_read_as_people_write_them() {
    let config = parse(
        "\u{feff}[kafka]\r\nbootstrap.servers = 'a:1'\r\n'linger.ms' = 7\r\n'client.id' = '$x ${CARGO_PKG_NAME}'",
    )
    .unwrap();
    assert_eq!(
        (config.brokers(), &*config.kafka["linger.ms"], &*config.kafka["client.id"]),
        ("a:1", "7", "$x dropgate-bus")
    );
}

#[test]
fn all_errors_come_in_one_run() {
    let found = problems(
        "contract = 'c'\n[kafka]\n'boostrap.servers' = 'a'\n'isolation.level' = 'read_uncommitted'\n'sasl.password' = '${NO_SUCH_VARIABLE}'\n\
         [http]\nlisten = '9470'\n[limits]\nmax_depth = 0\n[[route]]\nsnik = 's'\npartitions = 'many'\nretention = 'long'",
    );
    let causes = [
        "did you mean `contracts`",
        "kafka.boostrap.servers",
        "kafka.isolation.level",
        "NO_SUCH_VARIABLE",
        "http.listen",
        "limits.max_depth",
        "did you mean `sink`",
        "route[1].partitions",
        "route[1].retention",
    ];
    assert!(
        found.len() == causes.len() && causes.iter().all(|cause| found.iter().any(|problem| problem.contains(cause))),
        "{found:#?}"
    );
}

#[test]
fn offline_commands_need_no_secrets() {
    assert!(
        Config::parse("[kafka]\n'sasl.password' = '${NO_SUCH_VARIABLE}'", Path::new(""), Scope::Offline, &Librdkafka)
            .is_ok()
    );
}

#[test]
fn a_syntax_error_does_not_quote_its_line() {
    let found = problems("[kafka]\n'sasl.password' = hunter2");
    assert!(found[0].starts_with("line 2") && !found[0].contains("hunter2"), "{found:?}");
}

#[test]
fn topics_that_form_a_cycle_are_refused_and_a_chain_is_not() {
    let chain = "[[route]]\nname = 'a'\nsink = 'b.staging'\n[[route]]\nname = 'b'\n";
    assert!(parse(chain).is_ok());
    for text in [
        &format!("{chain}sink = 'a.staging'"),
        "[[route]]\nsink = 'drops.staging'",
        "[[route]]\ndead = 'drops.staging'",
    ] {
        assert!(problems(text).iter().all(|problem| problem.contains("a cycle")), "{text}");
    }
    assert!(problems("[[route]]\ndead = 'drops.sink'")[0].contains("as the sink topic of `drops` and the dead topic"));
}

#[test]
fn what_pasting_leaves_behind_is_named() {
    for (text, cause) in
        [("```toml", "a Markdown fence"), ("threads\u{a0}= 1", "a no-break space"), ("contracts = “c”", "curly quotes")]
    {
        assert!(problems(text)[0].ends_with(cause), "{text}");
    }
}

#[test]
fn properties_that_could_lose_records_or_stop_a_client_are_refused() {
    for (property, cause) in [
        ("'max.in.flight' = 6", "`max.in.flight` must be set <= 5"),
        ("retries = 0", "`retries` must be set >= 1"),
        ("'linger.ms' = 15000", "less than its `transaction.timeout.ms`"),
        ("'message.timeout.ms' = 50", "must be greater than `linger.ms`"),
        ("'max.poll.interval.ms' = 1000", "`max.poll.interval.ms`"),
        ("'heartbeat.interval.ms' = 10000", "less than its `session.timeout.ms`"),
        ("'receive.message.max.bytes' = 1000000", "`receive.message.max.bytes`"),
    ] {
        let found = problems(&format!("[kafka]\n{property}"));
        assert!(found.len() == 1 && found[0].contains(cause), "{property}: {found:?}");
    }
}

#[test]
fn a_login_with_tokens_names_what_it_lacks() {
    let oauth = "'sasl.mechanisms' = 'OAUTHBEARER'\n'sasl.oauthbearer.client.id' = 'gate'\n\
        'sasl.oauthbearer.client.secret' = 'hidden'\n'sasl.oauthbearer.token.endpoint.url' = 'https://issuer/token'";
    let check = |properties: &str| parse(&format!("[kafka]\n'security.protocol' = 'SASL_SSL'\n{properties}")).err();
    assert_eq!(check(oauth), None);
    assert_eq!(check("'sasl.mechanism' = 'AWS_MSK_IAM'\n'sasl.aws.region' = 'eu-west-1'"), None);
    for (properties, cause) in [
        ("'sasl.mechanism' = 'OAUTHBEARER'".into(), "needs `sasl.oauthbearer.token.endpoint.url`"),
        (oauth.replace("'hidden'", "''"), "needs `sasl.oauthbearer.client.secret`"),
        (oauth.replace("https://", ""), "an https:// address"),
        (oauth.replace("'OAUTHBEARER'", "'PLAIN'"), "needs `sasl.mechanism` to be OAUTHBEARER"),
        (format!("{oauth}\n'sasl.oauthbearer.extensions' = 'lkc-1'"), "name=value"),
    ] {
        let found = check(&properties).unwrap();
        assert!(found.len() == 1 && found[0].contains(cause) && !found[0].contains("hidden"), "{found:?}");
    }
}

#[test]
fn a_projects_name_starts_the_names_of_all_its_topics_and_groups() {
    let config = parse("project = 'shop'\n[[route]]\n[[route]]\nname = 'audit'\nsink = 'shared'").unwrap();
    let names = config.routes.iter().map(|route| [&*route.name, &route.staging, &route.sink, &route.group]);
    assert_eq!(
        Vec::from_iter(names),
        [
            ["shop", "shop.staging", "shop.sink", "dropgate.shop"],
            ["audit", "shop.audit.staging", "shared", "dropgate.shop.audit"],
            ["dropgate", "shop.dropgate.staging", "shop.dropgate.sink", "dropgate.shop.dropgate"],
        ]
    );
    assert_eq!(config.reader_group("indexer", "note"), "shop.indexer.note");
    assert_eq!(parse("").unwrap().reader_group("indexer", "note"), "indexer.note");
    for name in ["", "a.b", "a_b", "drops", "dropgate"] {
        assert!(problems(&format!("project = '{name}'"))[0].starts_with("`project` must"), "{name}");
    }
}

#[test]
fn a_budget_needs_its_three_settings_and_a_string_field_of_a_stamp() {
    let found = problems("[[route]]\n[[route.budget]]\ndrops = 0\nwindow = '0s'");
    let keys = found.iter().map(|problem| problem.split('`').nth(1).unwrap());
    assert_eq!(Vec::from_iter(keys), ["per", "drops", "window"].map(|key| format!("route[1].budget[1].{key}")));
    assert!(problems("[[route]]\n[route.budget]\nper = 'agent'")[0].contains("write [[route.budget]]"));

    let contracts = Contracts::from_files(&Contracts::REFERENCE_FILES).unwrap();
    let load = |per: &str| {
        let config = parse(&format!("[[route]]\n[[route.budget]]\nper = '{per}'\ndrops = 5\nwindow = '1h'")).unwrap();
        Project::new(config, &contracts, Registry::BuiltIn(Lock::default())).err().map(|error| error.to_string())
    };
    assert_eq!([load("run_id"), load("document_id")], [None, None]);
    assert!(load("runid").unwrap().ends_with("did you mean `run_id`?"));
    assert!(load("attempt").unwrap().contains("`attempt`, which is no string field"));
}
