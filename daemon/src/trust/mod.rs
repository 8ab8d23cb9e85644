//! Workspace trust: fingerprints, approvals, and the settings that pass them.
