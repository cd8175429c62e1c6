//! HTTP connections, made as the caller's Node would make them: with its authorities and its proxies.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use object_store::{
    ClientConfigKey, ClientOptions,
    client::{HttpClient, HttpConnector},
};
use reqwest::{ClientBuilder, NoProxy, Proxy, redirect};
use url::Url;

use crate::{
    error::{Result, error},
    snapshot::store::{
        Network,
        tls::{self, Check, Trust},
    },
};

/// A cloud's identity service answers only the machine itself, and a proxy must not see its credentials.
const IDENTITY_ADDRESSES: &str = "169.254.0.0/16,fd00:ec2::/32";
/// S3 closes an idle connection after 20 seconds.
const IDLE_TIME: Duration = Duration::from_secs(15);

pub struct Transport {
    pub connector: Connector,
    client: Mutex<Option<reqwest::Client>>,
}

/// Also makes the connections on which ambient credentials are asked for.
#[derive(Clone, Debug)]
pub struct Connector {
    tls: rustls::ClientConfig,
    proxies: Vec<Proxy>,
}

impl Transport {
    pub fn new(network: &Network, endpoint: &Url) -> Result<Self> {
        let trust = Trust::AsNode(network.clone(), Vec::new());
        let tls = tls::configure(Check::IssuerAndName, trust, rustls::DEFAULT_VERSIONS)?.with_no_client_auth();
        Ok(Self { connector: Connector { tls, proxies: proxies(network, endpoint)? }, client: Mutex::default() })
    }

    pub fn client(&self) -> Result<reqwest::Client> {
        let mut client = self.current();
        if let Some(client) = &*client {
            return Ok(client.clone());
        }
        let built = self.connector.builder().build();
        Ok(client.insert(built.map_err(|cause| error!(Internal, "Cannot set up HTTP").caused_by(cause))?).clone())
    }

    pub fn drop_idle_connections(&self) {
        *self.current() = None;
    }

    fn current(&self) -> MutexGuard<'_, Option<reqwest::Client>> {
        self.client.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Connector {
    fn builder(&self) -> ClientBuilder {
        let builder = ClientBuilder::new()
            .tls_backend_preconfigured(self.tls.clone())
            .user_agent(concat!("agent-state/", env!("CARGO_PKG_VERSION")))
            // A signature holds for one URL.
            .redirect(redirect::Policy::none())
            .pool_max_idle_per_host(16)
            .pool_idle_timeout(IDLE_TIME)
            .no_proxy();
        self.proxies.iter().cloned().fold(builder, ClientBuilder::proxy)
    }
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let needs_tls = options.get_config_value(&ClientConfigKey::AllowHttp).as_deref() != Some("true");
        let built = self.builder().https_only(needs_tls).build();
        built.map(HttpClient::new).map_err(|cause| object_store::Error::Generic { store: "HTTP", source: cause.into() })
    }
}

fn proxies(network: &Network, endpoint: &Url) -> Result<Vec<Proxy>> {
    let variable = |name: &str| network.variable(&name.to_lowercase()).or_else(|| network.variable(name));
    let Some(exceptions) = exceptions(variable("NO_PROXY").unwrap_or_default(), endpoint) else {
        return Ok(Vec::new());
    };
    let kinds: [(_, fn(String) -> _); 3] =
        [("HTTP_PROXY", Proxy::http), ("HTTPS_PROXY", Proxy::https), ("ALL_PROXY", Proxy::all)];
    let given = kinds.into_iter().filter_map(|(name, make)| Some((name, make(variable(name)?.trim().to_owned()))));
    given
        .map(|(name, proxy)| match proxy {
            Ok(proxy) => Ok(proxy.no_proxy(NoProxy::from_string(&exceptions))),
            // The value may hold a password.
            Err(_) => Err(error!(InvalidArgument, "{name} must be the URL of a proxy")),
        })
        .collect()
}

/// `NO_PROXY` as Node reads it, in the plainer form that the HTTP client knows. `None` if it names every host.
fn exceptions(list: &str, endpoint: &Url) -> Option<String> {
    let own_port = format!(":{}", endpoint.port_or_known_default().unwrap_or_default());
    let mut hosts = vec![IDENTITY_ADDRESSES];
    for entry in list.split([',', ' ']).filter(|entry| !entry.is_empty()) {
        if entry == "*" {
            return None;
        }
        hosts.push(entry.strip_suffix(&own_port).unwrap_or(entry).trim_matches(['*', '[', ']']));
    }
    Some(hosts.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exceptions_may_have_stars_ports_and_spaces() {
        let endpoint = Url::parse("https://minio:9000").unwrap();
        let plain = exceptions("*.corp, minio:9000 [::1],other:1", &endpoint);
        assert_eq!(plain, Some(format!("{IDENTITY_ADDRESSES},.corp,minio,::1,other:1")));
        assert_eq!(exceptions("a, *", &endpoint), None);
    }
}
