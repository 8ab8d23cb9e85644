//! The Clarvis home and the places in it.
