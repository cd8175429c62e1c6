//! An S3 bucket, at Amazon or on a compatible server.

use std::{sync::Arc, time::Instant};

use async_trait::async_trait;
use object_store::{
    StaticCredentialProvider,
    aws::{AmazonS3Builder, AmazonS3ConfigKey as Setting, AwsAuthorizer, AwsCredential, AwsCredentialProvider},
    client::HttpRequest,
    path::Path as Key,
};
use serde::{Deserialize, de::Error as _};
use url::{Host, Url};

use super::{
    Objects, check_name,
    client::{Client, Dialect, ListedObject, Page, Service},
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
    metadata_prefix: "x-amz-meta-",
    // S3 allows 2 KiB of metadata in all.
    longest_turn_key: 1024,
    put_header: None,
    delete_header: None,
    list_query: "list-type=2",
    list_element: "ListBucketResult",
    page_parameter: "continuation-token",
};

/// Where two give the same setting, the later one wins.
const IDENTITY_VARIABLES: [(&str, Setting); 9] = [
    ("AWS_WEB_IDENTITY_TOKEN_FILE", Setting::WebIdentityTokenFile),
    ("AWS_ROLE_ARN", Setting::RoleArn),
    ("AWS_ROLE_SESSION_NAME", Setting::RoleSessionName),
    ("AWS_ENDPOINT_URL_STS", Setting::StsEndpoint),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", Setting::ContainerCredentialsRelativeUri),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", Setting::ContainerCredentialsFullUri),
    ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", Setting::ContainerAuthorizationTokenFile),
    ("AWS_METADATA_ENDPOINT", Setting::MetadataEndpoint),
    ("AWS_EC2_METADATA_SERVICE_ENDPOINT", Setting::MetadataEndpoint),
];

pub struct S3Bucket {
    pub name: String,
    pub credentials: S3Credentials,
    pub region: Option<String>,
    pub endpoint: Option<String>,
    pub prefix: Option<String>,
    /// Whether requests name the bucket in the host, and not in the path.
    pub is_virtual_hosted: bool,
    pub encryption: Option<Encryption>,
}

/// Only `Ambient` ever asks the cloud's metadata address.
pub enum S3Credentials {
    Keys(S3Keys),
    Provider(Provider<S3Keys>),
    Ambient,
}

pub struct S3Keys {
    pub id: String,
    pub secret: String,
    pub session_token: Option<String>,
}

impl S3Keys {
    fn checked(self) -> Result<AwsCredential> {
        let token = self.session_token.filter(|token| !token.is_empty());
        let parts = [
            ("accessKeyId", Some(&self.id)),
            ("secretAccessKey", Some(&self.secret)),
            ("sessionToken", token.as_ref()),
        ];
        if let Some((name, _)) = parts.iter().find(|(_, value)| value.is_some_and(|value| !fits_a_header(value))) {
            fail!(InvalidArgument, "The credentials' {name} must be printable ASCII, not empty and with no line break");
        }
        Ok(AwsCredential { key_id: self.id, secret_key: self.secret, token })
    }

    fn fixed(self) -> Result<AwsCredentialProvider> {
        Ok(Arc::new(StaticCredentialProvider::new(self.checked()?)))
    }
}

impl Objects {
    pub fn s3(bucket: S3Bucket, network: &Network) -> Result<Self> {
        let S3Bucket { name, credentials, region, endpoint, prefix, is_virtual_hosted, encryption } = bucket;
        let usual_region = || network.variable("AWS_REGION").or(network.variable("AWS_DEFAULT_REGION"));
        let region = region.unwrap_or_else(|| usual_region().unwrap_or("us-east-1").to_owned());
        check_name("bucket", &name)?;
        check_name("region", &region)?;
        let Ok(prefix) = Key::parse(prefix.unwrap_or_default()) else {
            fail!(
                InvalidArgument,
                "prefix must be a path without empty, . or .. parts, and without control characters"
            );
        };
        let prefix = if prefix.as_ref().is_empty() { String::new() } else { format!("{prefix}/") };

        let is_amazon = endpoint.is_none();
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let endpoint =
            parse_endpoint("endpoint", &endpoint.unwrap_or_else(|| format!("https://s3.{region}.{domain}")))?;
        let (transport, base) = (Transport::new(network, &endpoint)?, endpoint.as_str().trim_end_matches('/'));
        let label = if is_amazon { format!("S3 bucket {name}") } else { format!("S3 bucket {name} at {base}") };
        let url = if is_virtual_hosted { virtual_host(&endpoint, &name)? } else { format!("{base}/{name}") };
        let encryption = EncryptionHeaders::for_s3(encryption, &endpoint)?;
        let credentials = match credentials {
            S3Credentials::Keys(keys) => Credentials::Builtin(keys.fixed()?),
            S3Credentials::Provider(provider) => Credentials::Provided(Cache::new(provider, S3Keys::checked)),
            S3Credentials::Ambient => Credentials::Builtin(ambient(network, &transport, &region)?),
        };
        let service = Box::new(S3 { credentials, region, label: label.clone() });
        let client = Arc::new(Client { transport, service, encryption, url, label });
        let conditions = if is_amazon { Conditions::Known(PutStyle::AMAZON) } else { Conditions::Tried(None.into()) };
        Ok(Self { client, prefix, conditions })
    }
}

/// The endpoint with the bucket in front of its host, and without a last slash.
fn virtual_host(endpoint: &Url, bucket: &str) -> Result<String> {
    let Some(Host::Domain(domain)) = endpoint.host() else {
        fail!(InvalidArgument, "virtualHosted needs an endpoint with a host name, not with an IP address");
    };
    // A host name has no upper case, so such a name would reach another bucket.
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    let is_host_name = bucket.split('.').all(|part| !part.is_empty() && part.bytes().all(is_allowed));
    let mut url = endpoint.clone();
    if !is_host_name || url.set_host(Some(&format!("{bucket}.{domain}"))).is_err() {
        fail!(InvalidArgument, "virtualHosted needs a bucket whose name has only a-z, digits, dots and dashes");
    }
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

fn ambient(network: &Network, transport: &Transport, region: &str) -> Result<AwsCredentialProvider> {
    let [id, secret, session_token] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"]
        .map(|name| network.variable(name).map(str::to_owned));
    if id.is_some() || secret.is_some() {
        return S3Keys { id: id.unwrap_or_default(), secret: secret.unwrap_or_default(), session_token }.fixed();
    }
    let builder = configure(AmazonS3Builder::new(), network, &IDENTITY_VARIABLES, AmazonS3Builder::with_config);
    let has = |setting| builder.get_config_value(&setting).is_some();
    let asks_the_instance = !((has(Setting::WebIdentityTokenFile) && has(Setting::RoleArn))
        || has(Setting::ContainerCredentialsRelativeUri)
        || (has(Setting::ContainerCredentialsFullUri) && has(Setting::ContainerAuthorizationTokenFile)));
    // The client would quietly take the machine's role in the place of the container's.
    if asks_the_instance && has(Setting::ContainerCredentialsFullUri) {
        fail!(InvalidArgument, "AWS_CONTAINER_CREDENTIALS_FULL_URI needs AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    }
    if asks_the_instance
        && network.variable("AWS_EC2_METADATA_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true"))
    {
        fail!(InvalidArgument, "The environment has no AWS credentials, and AWS_EC2_METADATA_DISABLED is set");
    }
    // The builder gives its credentials only as part of a client, which needs some bucket's name.
    let builder = builder.with_bucket_name("unused").with_region(region).with_retry(no_retries());
    let client = builder.with_http_connector(transport.connector.clone()).build().map_err(|cause| {
        error!(InvalidArgument, "Cannot use the environment's AWS credentials").caused_by(remote::root_cause(&cause))
    })?;
    Ok(client.credentials().clone())
}

struct S3 {
    credentials: Credentials<AwsCredential>,
    region: String,
    label: String,
}

#[async_trait]
impl Service for S3 {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    async fn sign(&self, call: &Call, request: &mut HttpRequest, body_sha256: &[u8]) -> Result<()> {
        let credential = self.credentials.get(call, &self.label).await?;
        let signed = AwsAuthorizer::new(&credential, "s3", &self.region).try_authorize(request, Some(body_sha256));
        signed.map_err(|_| error!(Internal, "Cannot sign a request to {}", self.label))
    }

    fn renew_credentials(&self, refused: Instant) -> bool {
        self.credentials.renew(refused)
    }

    fn parse_page(&self, xml: &str) -> Result<Page, quick_xml::DeError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct List {
            #[serde(default)]
            contents: Vec<Object>,
            #[serde(default)]
            common_prefixes: Vec<Folder>,
            #[serde(default)]
            is_truncated: bool,
            next_continuation_token: Option<String>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Object {
            key: String,
            #[serde(default)]
            size: u64,
            #[serde(default)]
            last_modified: String,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Folder {
            prefix: String,
        }

        let list: List = quick_xml::de::from_str(xml)?;
        // A server that knows only the first version of this request gives no token.
        if list.is_truncated && list.next_continuation_token.as_ref().is_none_or(String::is_empty) {
            return Err(quick_xml::DeError::missing_field("NextContinuationToken"));
        }
        let listed = |Object { key, size, last_modified }| ListedObject {
            key,
            size,
            modified: last_modified.parse().unwrap_or_default(),
        };
        Ok(Page {
            objects: list.contents.into_iter().map(listed).collect(),
            folders: list.common_prefixes.into_iter().map(|folder| folder.prefix).collect(),
            next: list.next_continuation_token,
        })
    }
}
