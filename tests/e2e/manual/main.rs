//! The manual against the real programs, and the commands that help a person along: `doctor`,
//! completions and man pages.

mod commands;
mod completions;
mod doctor;
mod links;
mod pages;
mod reference;
mod settings;
