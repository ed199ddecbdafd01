//! `--help` and completions.

use std::process::Command;

use dropgate_testkit::Ran;

use crate::support::*;

fn shell(line: &str) -> Ran {
    Ran::of(Command::new("bash").args(["-c", &format!("dropgate() {{ '{BINARY}' \"$@\"; }}; {line}")]), b"")
}

#[test]
fn every_commands_help_has_examples_whose_options_exist() {
    let mut commands = vec!["dropgate".to_owned()];
    let mut examples = std::collections::BTreeSet::new();
    while let Some(command) = commands.pop() {
        let help = shell(&format!("{command} --help")).stdout;
        let section = |title| {
            Vec::from_iter(
                help.lines().skip_while(|line| *line != title).skip(1).map_while(|line| line.strip_prefix("  ")),
            )
        };
        let inner = section("Commands:").into_iter().filter_map(|line| line.split(' ').next());
        commands.extend(inner.filter(|name| !["", "help"].contains(name)).map(|name| format!("{command} {name}")));
        assert!(section("Examples:").first().is_some_and(|line| line.starts_with(&command)), "{help}");
        examples.extend(section("Examples:").into_iter().map(String::from));
    }
    assert!(examples.len() > 30);
    for example in examples {
        // An unknown option before --help is an error.
        let ran = shell(&format!("{} --help", example.split(" -- ").next().unwrap()));
        assert_eq!(ran.code, 0, "{example}: {ran:?}");
    }
}

#[test]
fn bash_completes_commands_and_options_and_other_shells_get_a_script() {
    let complete = |words: &str, last: &str| {
        let call = format!(
            "COMP_WORDS=({words} {last}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _dropgate dropgate {last} x"
        );
        shell(&format!("source <(dropgate completions bash); {call}; echo ${{COMPREPLY[@]}}")).stdout
    };
    assert_eq!([complete("dropgate", "doc"), complete("dropgate dlq replay", "--dry")], ["doctor\n", "--dry-run\n"]);
    for name in ["zsh", "fish"] {
        assert!(shell(&format!("dropgate completions {name}")).stdout.contains("start-from"));
    }
}
