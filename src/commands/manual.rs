use anyhow::Result;
use clap::{Command, CommandFactory};
use clap_mangen::{
    Man,
    roff::{Roff, bold, roman},
};

use crate::options::Common;

const EXIT_STATUS: &str = "0 when done, 1 on failure, 2 for a wrong call or setting, 75 when the same command \
                           should be given again, and 130 when it was stopped at once.";

pub fn execute(common: &Common) -> Result<()> {
    let (mut program, mut page) = (crate::Arguments::command().disable_help_subcommand(true), Vec::new());
    // Before the build, which gives every command a copy of the general flags.
    let front = Man::new(program.clone());
    for section in [
        Man::render_title,
        Man::render_name_section,
        Man::render_synopsis_section,
        Man::render_options_section,
    ] {
        section(&front, &mut page)?;
    }
    program.build();
    let mut rest = Roff::new();
    rest.control("SH", ["COMMANDS"]);
    program.get_subcommands().for_each(|command| describe(command, &mut rest));
    rest.control("SH", ["EXIT STATUS"]).text([roman(EXIT_STATUS)]).to_writer(&mut page)?;
    common.output().document(&String::from_utf8(page)?)
}

fn describe(command: &Command, page: &mut Roff) {
    if command.has_subcommands() {
        return command.get_subcommands().for_each(|command| describe(command, page));
    }
    let usage = command.clone().render_usage().to_string();
    page.control("SS", [usage.trim_start_matches("Usage: ")]);
    page.text([roman(command.get_about().unwrap_or_default().to_string())]);
    let own = command
        .get_arguments()
        .filter(|flag| !flag.is_global_set() && !flag.is_hide_set() && flag.get_id() != "help");
    for flag in own {
        let choices: Vec<_> =
            flag.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
        let defaults =
            flag.get_default_values().iter().map(|value| format!(" [default: {}]", value.display()));
        let mut help = flag.get_help().unwrap_or_default().to_string();
        if flag.get_action().takes_values() {
            help.extend(
                (!choices.is_empty())
                    .then(|| format!(" [{}]", choices.join(", ")))
                    .into_iter()
                    .chain(defaults),
            );
        }
        page.control("TP", []).text([bold(flag.to_string())]).text([roman(help)]);
    }
}
