//! What a URL says about where it leads.

use std::net::Ipv4Addr;

use url::{Host, Url};

/// Names of the machine itself, and of its cloud's metadata service.
const LOCAL_NAMES: [&str; 4] =
    ["localhost", "metadata", "metadata.google.internal", "metadata.azure.internal"];

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Whether nobody on the network can read what is sent to `url`.
pub fn is_secure(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

/// Whether a document or a redirect at `from` may send us to `to`. A server on the internet must
/// not make the daemon call the user's own machine or network. Names are not resolved: a private
/// host behind a public name still has to show a certificate for that name.
pub fn may_refer(from: &Url, to: &Url) -> bool {
    !is_private(to) || from.host() == to.host() || (is_loopback(from) && is_loopback(to))
}

fn is_private(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => {
            let name = name.trim_end_matches('.');
            name.ends_with(".localhost") || LOCAL_NAMES.contains(&name)
        }
        Some(Host::Ipv4(address)) => is_private_v4(address),
        Some(Host::Ipv6(address)) => match address.segments() {
            // 6to4 and NAT64 addresses hold an IPv4 one.
            [0x2002, high, low, ..] | [0x64, 0xff9b, .., high, low] => {
                is_private_v4((u32::from(high) << 16 | u32::from(low)).into())
            }
            // `to_ipv4` also takes `::` and `::1`, which become addresses in 0.0.0.0/8.
            _ => {
                address.to_ipv4().is_some_and(is_private_v4)
                    || address.is_unique_local()
                    || address.is_unicast_link_local()
                    || address.is_multicast()
            }
        },
        None => true,
    }
}

fn is_private_v4(address: Ipv4Addr) -> bool {
    // This network, carrier-grade NAT, benchmarking, and all from multicast up.
    let is_reserved = matches!(
        address.octets(),
        [0, ..] | [100, 64..=127, ..] | [198, 18 | 19, ..] | [224..=255, ..]
    );
    is_reserved || address.is_private() || address.is_loopback() || address.is_link_local()
}

#[test]
fn only_a_private_host_may_refer_to_itself() {
    let url = |host: &str| Url::parse(&format!("https://{host}/")).unwrap();
    for private in
        ["localhost", "a.localhost.", "10.0.0.1", "[::1]", "[::ffff:10.0.0.1]", "[fd00::1]"]
    {
        assert!(!may_refer(&url("server.test"), &url(private)), "{private}");
        assert!(may_refer(&url(private), &url(&format!("{private}:8443"))), "{private}");
    }
    assert!(may_refer(&url("server.test"), &url("issuer.test")));
    assert!(may_refer(&url("localhost"), &url("127.0.0.1")));
}
