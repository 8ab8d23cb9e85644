//! Moving in from other hosts: importing their servers, and pointing them at the bridge.
