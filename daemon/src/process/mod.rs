//! Spawning and stopping process trees.
