//! Access to model providers, for runs and for search.
