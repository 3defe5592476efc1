use anyhow::Result;
use clap::{Arg, Command, CommandFactory};
use clap_mangen::{
    Man,
    roff::{Roff, bold, roman},
};

use crate::cli::flags::Common;

const EXIT_STATUS: &str = "0 when done, 1 on failure, 2 for a wrong call or setting, 75 when the same command \
                           should be given again, and 130 when it was stopped at once.";

pub fn execute(common: &Common) -> Result<()> {
    let mut program = crate::cli::Arguments::command().disable_help_subcommand(true);
    let mut page = Vec::new();
    // Before the build, which gives every command a copy of the general flags.
    let front = Man::new(program.clone());
    front.render_title(&mut page)?;
    front.render_name_section(&mut page)?;
    front.render_synopsis_section(&mut page)?;
    front.render_options_section(&mut page)?;

    program.build();
    let mut rest = Roff::new();
    rest.control("SH", ["COMMANDS"]);
    describe(&program, &mut rest);
    rest.control("SH", ["EXIT STATUS"]).text([roman(EXIT_STATUS)]).to_writer(&mut page)?;
    common.output().document(&String::from_utf8(page)?)
}

/// Adds a section for a command, or for each of its subcommands.
fn describe(command: &Command, page: &mut Roff) {
    if command.has_subcommands() {
        for subcommand in command.get_subcommands() {
            describe(subcommand, page);
        }
        return;
    }
    let usage = command.clone().render_usage().to_string();
    page.control("SS", [usage.trim_start_matches("Usage: ")]);
    page.text([roman(command.get_about().unwrap_or_default().to_string())]);
    for flag in command.get_arguments() {
        if !flag.is_global_set() && !flag.is_hide_set() && flag.get_id() != "help" {
            page.control("TP", []).text([bold(flag.to_string())]).text([roman(help(flag))]);
        }
    }
}

/// With the flag's choices and its default.
fn help(flag: &Arg) -> String {
    let mut help = flag.get_help().unwrap_or_default().to_string();
    if !flag.get_action().takes_values() {
        return help;
    }
    let choices: Vec<_> =
        flag.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
    if !choices.is_empty() {
        help += &format!(" [{}]", choices.join(", "));
    }
    for default in flag.get_default_values() {
        help += &format!(" [default: {}]", default.display());
    }
    help
}
