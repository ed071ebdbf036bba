use super::program;

#[test]
fn each_command_shows_examples_that_parse() {
    for command in program().get_subcommands() {
        let name = command.get_name();
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let start = format!("onecycle {name}");
        let examples: Vec<_> =
            help.lines().filter(|line| line.trim().starts_with(&start)).collect();
        assert!(!examples.is_empty(), "{name} --help has no example");
        for example in examples {
            let words = example.split_whitespace().take_while(|word| ![">", "|"].contains(word));
            if let Err(error) =
                program().try_get_matches_from(words.map(|word| word.trim_matches('\'')))
            {
                panic!("{example}\n{error}");
            }
        }
    }
}

#[test]
fn every_argument_has_help() {
    for command in program().get_subcommands() {
        for argument in command.get_arguments() {
            assert!(
                argument.get_help().is_some(),
                "{command} has no help for {}",
                argument.get_id()
            );
        }
    }
}
