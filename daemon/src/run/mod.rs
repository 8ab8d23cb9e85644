//! Model runs: the loop, agents and conversations.
