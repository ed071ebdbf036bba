use clap::{CommandFactory, Parser};

use super::Cli;

#[test]
fn each_command_shows_examples_that_parse() {
    for command in Cli::command().get_subcommands() {
        let name = command.get_name();
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let start = format!("onecycle {name}");
        let examples: Vec<_> =
            help.lines().filter(|line| line.trim().starts_with(&start)).collect();
        assert!(!examples.is_empty(), "{name} --help has no example");
        for example in examples {
            let words = example.split_whitespace().take_while(|word| ![">", "|"].contains(word));
            if let Err(error) = Cli::try_parse_from(words.map(|word| word.trim_matches('\''))) {
                panic!("{example}\n{error}");
            }
        }
    }
}
