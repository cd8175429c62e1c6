//! An Azure container, opened from a connection string, a token's provider or the machine's identity.

use std::{collections::HashMap, sync::Arc, time::Instant};

use async_trait::async_trait;
use object_store::{
    ClientOptions,
    azure::{AzureAuthorizer, AzureConfigKey, AzureCredential, MicrosoftAzureBuilder},
    client::HttpRequest,
};
use serde::Deserialize;
use url::{Host, Url};

use super::{
    Objects, check_name,
    client::{Client, Dialect, ListedObject, Page, Service, http_time},
    conditions::{Conditions, PutStyle},
    credentials::{Cache, Credentials, Provider, configure, fits_a_header, no_retries},
    encryption::{Encryption, EncryptionHeaders},
    parse_endpoint,
    transport::Transport,
};
use crate::{
    call::Call,
    error::{Result, error, fail},
    snapshot::store::{Network, remote},
};

const DIALECT: Dialect = Dialect {
    metadata_prefix: "x-ms-meta-",
    // Azure allows 8 KiB of metadata in all.
    longest_turn_key: 7900,
    put_header: Some(("x-ms-blob-type", "BlockBlob")),
    // Azure otherwise refuses to delete a blob that has snapshots.
    delete_header: Some(("x-ms-delete-snapshots", "include")),
    list_query: "restype=container&comp=list",
    list_element: "EnumerationResults",
    page_parameter: "marker",
};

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

/// Only `Ambient` ever asks the cloud's metadata address.
enum Credential {
    Key(String),
    Signature(String),
    Provider(Provider<AzureToken>),
    Ambient,
}

pub struct AzureToken(pub String);

impl AzureToken {
    fn checked(self) -> Result<AzureCredential> {
        if !fits_a_header(&self.0) {
            fail!(InvalidArgument, "The token must be printable ASCII, not empty and with no line break");
        }
        Ok(AzureCredential::BearerToken(self.0))
    }
}

impl AzureAccount {
    /// Without a provider, the credentials are ambient.
    pub fn at(account_url: &str, provider: Option<Provider<AzureToken>>) -> Result<Self> {
        let endpoint = parse_endpoint("accountUrl", account_url)?;
        let credential = provider.map_or(Credential::Ambient, Credential::Provider);
        Ok(Self { name: account_of(&endpoint), endpoint, credential })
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

/// Whether the endpoint is the container's own URL. At an emulator, a path of one part is the account.
fn ends_in_container(endpoint: &Url, container: &str) -> bool {
    match endpoint.path().trim_matches('/').split_once('/') {
        Some((_account, rest)) => rest == container,
        None => endpoint.path().trim_matches('/') == container && endpoint.authority().contains(".blob."),
    }
}

impl Objects {
    pub fn azure(
        account: AzureAccount,
        container: &str,
        encryption: Option<Encryption>,
        network: &Network,
    ) -> Result<Self> {
        check_name("containerName", container)?;
        let AzureAccount { name, endpoint, credential } = account;
        let transport = Transport::new(network, &endpoint)?;
        let encryption = EncryptionHeaders::for_azure(encryption, &endpoint)?;
        let base = endpoint.as_str().trim_end_matches('/');
        // Azure takes the second name for a folder in the container, and lists it only as one.
        let (url, prefix) = match ends_in_container(&endpoint, container) {
            true => (base.to_owned(), format!("{container}/")),
            false => (format!("{base}/{container}"), String::new()),
        };
        let label = format!("Azure container {url}");
        // The builder gives its credentials only as part of a client.
        let builtin = |builder: MicrosoftAzureBuilder| {
            let builder =
                builder.with_account(&name).with_endpoint(endpoint.to_string()).with_container_name(container);
            let options = ClientOptions::new().with_allow_http(endpoint.scheme() == "http");
            let builder = builder.with_client_options(options).with_retry(no_retries());
            let built = builder.with_http_connector(transport.connector.clone()).build();
            built.map(|client| Credentials::Builtin(client.credentials().clone())).map_err(|cause| {
                // The complaint about a key quotes a byte of it.
                let is_about_key = cause.to_string().contains("Access Key");
                let why =
                    if is_about_key { "its account key is not base64".into() } else { remote::root_cause(&cause) };
                error!(InvalidArgument, "Cannot open {label}").caused_by(why)
            })
        };
        let builder = MicrosoftAzureBuilder::new();
        let credentials = match credential {
            Credential::Key(key) => builtin(builder.with_access_key(key))?,
            Credential::Signature(signature) => builtin(builder.with_config(AzureConfigKey::SasKey, signature))?,
            Credential::Provider(provider) => Credentials::Provided(Cache::new(provider, AzureToken::checked)),
            Credential::Ambient => {
                builtin(configure(builder, network, &IDENTITY_VARIABLES, MicrosoftAzureBuilder::with_config))?
            }
        };
        let service = Box::new(Azure { credentials, account: name, label: label.clone() });
        let client = Arc::new(Client { transport, service, encryption, url, label });
        Ok(Self { client, prefix, conditions: Conditions::Known(PutStyle::AZURE) })
    }
}

struct Azure {
    credentials: Credentials<AzureCredential>,
    account: String,
    label: String,
}

#[async_trait]
impl Service for Azure {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    async fn sign(&self, call: &Call, request: &mut HttpRequest, _: &[u8]) -> Result<()> {
        let credential = self.credentials.get(call, &self.label).await?;
        let signed = AzureAuthorizer::new(&credential, &self.account).try_authorize(request);
        signed.map_err(|_| error!(Internal, "Cannot sign a request to {}", self.label))
    }

    fn renew_credentials(&self, refused: Instant) -> bool {
        self.credentials.renew(refused)
    }

    fn parse_page(&self, xml: &str) -> Result<Page, quick_xml::DeError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct List {
            blobs: Blobs,
            next_marker: Option<String>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Blobs {
            #[serde(default)]
            blob: Vec<Blob>,
            #[serde(default)]
            blob_prefix: Vec<Blob>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Blob {
            name: String,
            #[serde(default)]
            properties: Properties,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Properties {
            #[serde(rename = "Content-Length")]
            size: u64,
            #[serde(rename = "Last-Modified")]
            modified: String,
        }

        let List { blobs, next_marker } = quick_xml::de::from_str(xml)?;
        let listed = |Blob { name, properties }| ListedObject {
            key: name,
            size: properties.size,
            modified: http_time(&properties.modified).unwrap_or_default(),
        };
        Ok(Page {
            objects: blobs.blob.into_iter().map(listed).collect(),
            folders: blobs.blob_prefix.into_iter().map(|folder| folder.name).collect(),
            next: next_marker,
        })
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
