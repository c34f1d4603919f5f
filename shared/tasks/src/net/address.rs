//! Which addresses a task may call. Clouds serve their machines' credentials on link-local ones.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use convoke_calls::Failure;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

#[cfg(test)]
use crate::tests::guard::lookup;

#[derive(Debug, thiserror::Error)]
pub(super) enum Barred {
    #[error("tasks may not call link-local or cloud metadata addresses")]
    LinkLocal,
    #[error(
        "its address is private; to call it from a task, give it a connection with `allow_private = true`"
    )]
    Private,
    #[error("tasks may not call Lambda's runtime API")]
    RuntimeApi,
}

/// None includes link-local addresses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    Public,
    AlsoPrivate,
    /// As `AlsoPrivate`, at the port on which Lambda's runtime API listens on this machine.
    NotThisMachine,
}

/// `source` names where the text came from.
pub(crate) fn parse_url(text: &str, source: &str) -> Result<Url, Failure> {
    let fault = match Url::parse(text.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => return Ok(url),
        Ok(_) => "it has another scheme".to_owned(),
        Err(fault) => fault.to_string(),
    };
    Err(Failure::terminal(format!("`{source}` must be a full http:// or https:// URL: {fault}")))
}

/// All of a URL that a reason may show, since webhooks keep their secrets in the path.
pub(crate) fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

/// Extends the path of `base`, and keeps its query.
pub(crate) fn under(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    url
}

/// An address written in the URL never reaches the resolver.
pub(super) fn check_literal(url: &Url, reach: Reach) -> Result<(), Barred> {
    match url.host() {
        Some(Host::Ipv4(address)) => check(address.into(), reach),
        Some(Host::Ipv6(address)) => check(address.into(), reach),
        Some(Host::Domain(_)) | None => Ok(()),
    }
}

/// Whether the URL leads to the machine of whoever follows it.
pub(crate) fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        None => false,
    }
}

/// Checks the very addresses that are connected to, so a name cannot change its answer in between.
pub(super) struct GuardedResolver(pub Reach);

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let reach = self.0;
        Box::pin(async move { Ok(check_resolved(lookup(name.as_str()).await?, reach)?) })
    }
}

#[cfg(not(test))]
async fn lookup(name: &str) -> std::io::Result<Vec<SocketAddr>> {
    Ok(tokio::net::lookup_host((name, 0)).await?.collect())
}

fn check_resolved(found: Vec<SocketAddr>, reach: Reach) -> Result<Addrs, Barred> {
    found.iter().try_for_each(|address| check(address.ip(), reach))?;
    Ok(Box::new(found.into_iter()))
}

fn check(address: IpAddr, reach: Reach) -> Result<(), Barred> {
    let address = address.to_canonical();
    let (is_link_local, is_private) = match address {
        IpAddr::V4(v4) => {
            // "This network", and the block that carriers and clusters share.
            let is_reserved = matches!(v4.octets(), [0, ..] | [100, 64..128, ..]);
            (v4.is_link_local(), v4.is_loopback() || v4.is_private() || is_reserved)
        }
        IpAddr::V6(v6) => match v6.segments() {
            // EC2's metadata services.
            [0xfd00, 0xec2, ..] => (true, true),
            // An IPv4 address behind NAT64.
            [0x64, 0xff9b, ..] => {
                return check(Ipv4Addr::from_bits(v6.to_bits() as u32).into(), reach);
            }
            _ => {
                let is_private = v6.is_loopback() || v6.is_unspecified() || v6.is_unique_local();
                (v6.is_unicast_link_local(), is_private)
            }
        },
    };
    match reach {
        _ if is_link_local => Err(Barred::LinkLocal),
        Reach::Public if is_private => Err(Barred::Private),
        Reach::NotThisMachine if address.is_loopback() || address.is_unspecified() => {
            Err(Barred::RuntimeApi)
        }
        _ => Ok(()),
    }
}

// Nothing is ever sent to the addresses below.
#[cfg(test)]
mod tests {
    use convoke_calls::TaskStatus;

    use super::*;

    fn url(host: &str) -> Url {
        parse_url(&format!("http://{host}/"), "uri").unwrap()
    }

    #[test]
    fn a_link_local_address_is_refused_in_every_spelling() {
        for host in [
            "169.254.0.7",
            "2851995655",
            "0xa9.0xfe.0.7",
            "[::ffff:169.254.0.7]",
            "[64:ff9b::a9fe:7]",
            "[fe80::7]",
            "[fd00:ec2::7]",
        ] {
            let refusal = check_literal(&url(host), Reach::AlsoPrivate).unwrap_err();
            let failure = crate::net::transport_failure(&url(host), &refusal);
            assert_eq!(failure.status, TaskStatus::FailedWithTerminalError, "{host}");
        }
    }

    #[test]
    fn loopback_and_private_addresses_are_allowed_unless_the_reach_is_public() {
        for host in ["127.0.0.1", "[::1]", "0.0.0.0", "10.0.0.7", "100.64.0.7", "[fd12::7]"] {
            assert!(check_literal(&url(host), Reach::AlsoPrivate).is_ok(), "{host}");
            assert!(check_literal(&url(host), Reach::Public).is_err(), "{host}");
        }
        assert!(check_literal(&url("192.0.2.7"), Reach::Public).is_ok());
    }

    #[test]
    fn one_link_local_answer_spoils_a_name() {
        let [good, bad] = ["10.0.0.7:0", "169.254.0.7:0"].map(|text| text.parse().unwrap());
        let check_resolved = |found| check_resolved(found, Reach::AlsoPrivate);
        assert_eq!(check_resolved(vec![good]).unwrap().collect::<Vec<_>>(), [good]);
        assert!(check_resolved(vec![good, bad]).is_err());
    }

    /// Refuses every name, so no connection is ever opened.
    struct Refusing;

    impl Resolve for Refusing {
        fn resolve(&self, _: Name) -> Resolving {
            Box::pin(async { Err(Barred::LinkLocal.into()) })
        }
    }

    #[tokio::test]
    async fn a_resolvers_refusal_fails_the_task_for_good() {
        let tls = crate::net::tls::config().unwrap();
        let client = reqwest::Client::builder().tls_backend_preconfigured(tls).no_proxy();
        let client = client.dns_resolver(Refusing).build().unwrap();
        let error = client.get(url("agents.test")).send().await.unwrap_err();
        let failure = crate::net::transport_failure(&url("agents.test"), &error);
        assert_eq!(failure.status, TaskStatus::FailedWithTerminalError);
    }
}
