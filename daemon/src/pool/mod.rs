//! Leases, sharing, restarts and the catalog cache.
