//! The subcommands of `dlq`.

mod closing;
mod replay;
mod selection;
mod show;

use anyhow::{Result, ensure};

use super::admin::open;
use crate::cli::{Common, DlqCommand};
use crate::output::Output;
use crate::status::Status;

pub fn run(common: &Common, command: DlqCommand, out: &mut Output) -> Result<Status> {
    match command {
        DlqCommand::Summary(selection) => {
            show::summary(&open(common, &selection.route)?, &selection.filter.for_reading([]), out)
        }
        DlqCommand::Ls { selection, limit } => {
            show::list(&open(common, &selection.route)?, &selection.filter.for_reading([]), limit, show::brief, out)
        }
        DlqCommand::Show { letters, selection } => {
            let filter = selection.filter.for_reading(letters);
            ensure!(filter.is_narrowed(), "name a letter by its id, or give a filter; `dropgate dlq ls` lists them");
            show::list(&open(common, &selection.route)?, &filter, None, show::in_full, out)
        }
        DlqCommand::Export(selection) => {
            show::export(&open(common, &selection.route)?, &selection.filter.for_reading([]), out)
        }
        DlqCommand::Replay(arguments) => replay::run(common, &arguments, out),
        DlqCommand::Discard { change, why: Some(why), dry_run: false } => closing::discard(common, &change, &why, out),
        DlqCommand::Discard { change, .. } => closing::discard_dry_run(common, &change, out),
        DlqCommand::Reopen(change) => closing::reopen(common, &change, out),
        DlqCommand::Purge(arguments) => closing::purge(common, &arguments, out),
        DlqCommand::SetAside { records, decision } => super::recovery::set_aside(common, &records, &decision, out),
    }
}
