use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::load::reread;
use super::*;
use crate::model::Arch;
use crate::progress::Silent;
use crate::train::Rate;

fn load(config: &str, overrides: &[&str]) -> Result<Config> {
    let request = Request {
        config: Some(config.into()),
        data: Some("/data".into()),
        overrides: overrides.iter().map(|setting| setting.parse()).collect::<Result<_>>()?,
    };
    Ok(Experiment::load(&request, &Silent)?.config)
}

#[test]
fn every_built_in_config_and_recipe_resolves_to_a_fixed_point() {
    let kinds = [TaskKind::MultiLabel, TaskKind::SingleLabel, TaskKind::Points, TaskKind::Values];
    let mut recipes = Vec::new();
    for (kind, preset) in kinds
        .into_iter()
        .flat_map(|kind| [Preset::Fast, Preset::Balanced, Preset::Best].map(|it| (kind, it)))
    {
        for arch in [None, Some(Arch::Resnet18), Some(Arch::Dinov2Base)] {
            let data = format!("[data]\nroot = '/data'\ntask = '{kind}'\n");
            let config = Config { preset: Some(preset), ..reread(&data, &[]).unwrap() };
            let text = data + &config.default_recipe(arch, &Default::default());
            recipes.push(reread(&text, &[]).unwrap());
        }
    }
    for config in CONFIGS.map(|(name, _)| load(name, &[]).unwrap()).iter().chain(&recipes) {
        let text = config.to_toml().unwrap();
        assert_eq!(reread(&text, &[]).unwrap().to_toml().unwrap(), text);
    }
}

#[test]
fn overrides_need_no_quotes() {
    let settings = [
        "train.lr=.5",
        "images.size=24x32",
        "data.table.labels=2007",
        "data.table.image=true",
        "data.table.delimiter= ",
        "data.split={}",
        "data.split.folders=[01, 13, val]",
    ];
    let config = load("pascal", &settings).unwrap();
    assert_eq!(config.train.lr, Some(Rate::One(0.5)));
    assert_eq!(config.images.size.to_string(), "24x32");
    let table = config.data.table;
    assert_eq!(
        [table.labels, table.image, table.delimiter].map(Option::unwrap),
        ["2007", "true", " "]
    );
    assert_eq!(config.data.split.column, None);
    assert_eq!(config.data.split.folders, ["01", "13", "val"]);
}

#[test]
fn the_last_override_wins_and_can_reach_into_a_stage() {
    let stages = "train={stages=[{epochs=1,lr=1},{epochs=2,lr=1}]}";
    let config = load("demo", &[stages, "train.stages.1.epochs=3", "train.stages[1].epochs=4"]);
    assert_eq!(config.unwrap().train.stages[1].epochs, Some(4));
    let error = load("demo", &[stages, "train.stages.2.epochs=3"]).unwrap_err();
    assert!(format!("{error:#}").contains("2 entries"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn an_override_is_refused_or_survives_being_saved(
        key in prop_oneof![4 => prop::sample::select(keys::all()), 1 => "[a-z.\\[\\]01]{0,12}"],
        value in prop_oneof!["[0-9]{1,20}", "-?[0-9.e]{1,5}|nan|inf|true", "\\[[0-9a, .]{0,8}\\]", "\\PC{0,12}"],
    ) {
        if let Ok(config) = load("pascal", &[&format!("{key}={value}")]) {
            let saved = reread(&config.to_toml().unwrap(), &[]).unwrap();
            prop_assert_eq!(saved.differences(&config).unwrap(), Vec::<String>::new());
        }
    }

    #[test]
    fn a_damaged_config_is_read_or_named(at in 0..600usize, length in 0..20usize, text in "(\\PC|\\n){0,6}") {
        let mut config = include_str!("../../configs/pascal.toml").to_owned();
        config.replace_range(at..at + length, &text);
        if let Err(error) = reread(&config, &[]) {
            prop_assert!(error.to_string().starts_with("the run's config"), "{}", error);
        }
    }
}
