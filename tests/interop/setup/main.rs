//! Real hosts, each with a scripted model: what a server sees with and without Clarvis, and
//! `clarvis setup`.

mod differential;
mod hosts;
mod isolation;
mod one_command;
