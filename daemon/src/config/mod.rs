//! Settings: sources, parsing, precedence, expansion, editing and watching.
