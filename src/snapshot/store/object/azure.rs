//! Opens an Azure container, from a connection string or with the machine's identity.

use std::collections::HashMap;

use async_trait::async_trait;
use object_store::{
    azure::{AzureAuthorizer, AzureConfigKey, MicrosoftAzure, MicrosoftAzureBuilder},
    client::{HttpClient, HttpConnector, HttpRequest, HttpRequestBody, ReqwestConnector},
    path::Path as Key,
};
use url::{Host, Url};

use super::{Client, Objects, Service, check_name, client_settings, configure, failure, parse_endpoint};
use crate::{
    call::Environment,
    error::{Result, fail},
};

/// Azure allows 8 KiB of metadata in all.
const LONGEST_TURN_KEY: usize = 7900;

/// The emulator's account, which Microsoft publishes.
const DEVELOPMENT_ACCOUNT: &str = "devstoreaccount1";
const DEVELOPMENT_KEY: &str =
    "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";

const IDENTITY_VARIABLES: [(&str, AzureConfigKey); 8] = [
    ("AZURE_CLIENT_ID", AzureConfigKey::ClientId),
    ("AZURE_TENANT_ID", AzureConfigKey::AuthorityId),
    ("AZURE_CLIENT_SECRET", AzureConfigKey::ClientSecret),
    ("AZURE_FEDERATED_TOKEN_FILE", AzureConfigKey::FederatedTokenFile),
    ("AZURE_AUTHORITY_HOST", AzureConfigKey::AuthorityHost),
    ("AZURE_MSI_ENDPOINT", AzureConfigKey::MsiEndpoint),
    ("AZURE_IDENTITY_ENDPOINT", AzureConfigKey::MsiEndpoint),
    ("IDENTITY_ENDPOINT", AzureConfigKey::MsiEndpoint),
];

pub struct AzureAccount {
    name: String,
    endpoint: Url,
    credential: Credential,
}

/// Without one, the client would ask the cloud's metadata address. So there is no way to have none.
enum Credential {
    Key(String),
    Signature(String),
    Ambient(Environment),
}

impl AzureAccount {
    pub fn ambient(account_url: &str, environment: Environment) -> Result<Self> {
        let endpoint = parse_endpoint("accountUrl", account_url)?;
        Ok(Self { name: account_of(&endpoint), endpoint, credential: Credential::Ambient(environment) })
    }

    pub fn from_connection_string(text: &str) -> Result<Self> {
        let pairs = text.trim_start_matches('\u{feff}').split(';').filter_map(|pair| pair.split_once('='));
        let settings: HashMap<_, _> = pairs.map(|(name, value)| (name.trim().to_lowercase(), value.trim())).collect();
        let get = |name: &str| settings.get(name).copied().filter(|value| !value.is_empty());

        if get("usedevelopmentstorage").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            let proxy = get("developmentstorageproxyuri").unwrap_or("http://127.0.0.1");
            let mut endpoint = parse_endpoint("DevelopmentStorageProxyUri", proxy)?;
            let _ = endpoint.set_port(endpoint.port().or(Some(10_000)));
            endpoint.set_path(DEVELOPMENT_ACCOUNT);
            let credential = Credential::Key(DEVELOPMENT_KEY.to_owned());
            return Ok(Self { name: DEVELOPMENT_ACCOUNT.to_owned(), endpoint, credential });
        }
        let credential = match (get("accountkey"), get("sharedaccesssignature")) {
            (Some(key), _) => Credential::Key(key.to_owned()),
            (None, Some(signature)) => Credential::Signature(signature.to_owned()),
            (None, None) => fail!(
                InvalidArgument,
                "The connection string has no credentials: it needs AccountKey or SharedAccessSignature"
            ),
        };
        let endpoint = match (get("blobendpoint"), get("accountname")) {
            (Some(endpoint), _) => parse_endpoint("BlobEndpoint", endpoint)?,
            (None, Some(name)) => {
                check_name("AccountName", name)?;
                let protocol = get("defaultendpointsprotocol").unwrap_or("https");
                let suffix = get("endpointsuffix").unwrap_or("core.windows.net");
                parse_endpoint("The connection string's endpoint", &format!("{protocol}://{name}.blob.{suffix}"))?
            }
            (None, None) => fail!(InvalidArgument, "The connection string needs AccountName or BlobEndpoint"),
        };
        let name = get("accountname").map_or_else(|| account_of(&endpoint), str::to_owned);
        check_name("AccountName", &name)?;
        Ok(Self { name, endpoint, credential })
    }
}

/// Emulators have the account in the path, and Azure has it first in the host.
fn account_of(endpoint: &Url) -> String {
    let in_path = endpoint.path_segments().and_then(|mut parts| parts.next()).filter(|part| !part.is_empty());
    let in_host = if let Some(Host::Domain(domain)) = endpoint.host() { domain.split('.').next() } else { None };
    in_path.or(in_host).unwrap_or("account").to_owned()
}

impl Objects {
    pub fn azure(account: AzureAccount, container: &str) -> Result<Self> {
        check_name("containerName", container)?;
        let endpoint = account.endpoint.as_str().trim_end_matches('/');
        let (options, retry) = client_settings(account.endpoint.scheme() == "http");
        let builder = MicrosoftAzureBuilder::new()
            .with_account(&account.name)
            .with_endpoint(endpoint.to_owned())
            .with_container_name(container)
            .with_client_options(options.clone())
            .with_retry(retry);
        let builder = match account.credential {
            Credential::Key(key) => builder.with_access_key(key),
            Credential::Signature(signature) => builder.with_config(AzureConfigKey::SasKey, signature),
            Credential::Ambient(environment) => {
                configure(builder, &environment, &IDENTITY_VARIABLES, MicrosoftAzureBuilder::with_config)
            }
        };
        let label = format!("Azure container {endpoint}/{container}");
        let unopened = |cause| failure::unopened(&cause, &label);
        let service = Container {
            client: builder.build().map_err(unopened)?,
            http: ReqwestConnector::default().connect(&options).map_err(unopened)?,
            url: parse_endpoint("The container's URL", &format!("{endpoint}/{container}"))?,
            account: account.name,
        };
        Ok(Self { service: Box::new(service), label, prefix: String::new(), longest_turn_key: LONGEST_TURN_KEY })
    }
}

struct Container {
    client: MicrosoftAzure,
    http: HttpClient,
    url: Url,
    account: String,
}

#[async_trait]
impl Service for Container {
    fn client(&self) -> &dyn Client {
        &self.client
    }

    /// A plain Delete Blob, as old workers send. The client's own is a batch, which Azurite fails under an account's
    /// signature, and whose reply does not say whether the blob or its container is missing.
    async fn delete(&self, key: &Key) -> object_store::Result<()> {
        let failed = |source| object_store::Error::Generic { store: "Azure", source };
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.push(key.as_ref());
        }
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.method_mut() = reqwest::Method::DELETE;
        *request.uri_mut() = url.as_str().parse().map_err(|cause| failed(Box::new(cause)))?;
        let credential = self.client.credentials().get_credential().await?;
        AzureAuthorizer::new(&credential, &self.account).try_authorize(&mut request)?;
        let reply = self.http.execute(request).await.map_err(|cause| failed(Box::new(cause)))?;
        let status = reply.status();
        let body = reply.into_body().bytes().await.map_err(|cause| failed(Box::new(cause)))?;
        if status.is_success() {
            return Ok(());
        }
        Err(failed(format!("status code: {status}: {}", String::from_utf8_lossy(&body)).into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connection_strings_as_azure_issues_them() {
        let expected = [
            (
                "DefaultEndpointsProtocol=https;AccountName=acme;AccountKey=a2V5;EndpointSuffix=core.windows.net",
                "acme https://acme.blob.core.windows.net/ key",
            ),
            (
                "\u{feff}accountname = acme ;\r\nACCOUNTKEY=a2V5==; EndpointSuffix=core.chinacloudapi.cn;\n",
                "acme https://acme.blob.core.chinacloudapi.cn/ key",
            ),
            (
                "BlobEndpoint=https://acme.blob.core.windows.net/;QueueEndpoint=https://q/;SharedAccessSignature=sv=1&sig=x",
                "acme https://acme.blob.core.windows.net/ signature",
            ),
            (
                "BlobEndpoint=https://files.example.com;AccountName=acme;AccountKey=a2V5",
                "acme https://files.example.com/ key",
            ),
            ("UseDevelopmentStorage=true", "devstoreaccount1 http://127.0.0.1:10000/devstoreaccount1 key"),
            (
                "UseDevelopmentStorage=true;DevelopmentStorageProxyUri=http://azurite",
                "devstoreaccount1 http://azurite:10000/devstoreaccount1 key",
            ),
        ];
        for (text, meaning) in expected {
            let AzureAccount { name, endpoint, credential } = AzureAccount::from_connection_string(text).unwrap();
            let kind = if matches!(credential, Credential::Key(_)) { "key" } else { "signature" };
            assert_eq!(format!("{name} {endpoint} {kind}"), meaning);
        }
    }
}
