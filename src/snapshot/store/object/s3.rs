//! Opens an S3 bucket, at Amazon or on a compatible server.

use object_store::{
    aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Setting},
    path::Path as Key,
};

use super::{Client, Objects, Service, check_name, client_settings, configure, failure, parse_endpoint};
use crate::{
    call::Environment,
    error::{Result, fail},
};

/// S3 allows 2 KiB of metadata in all.
const LONGEST_TURN_KEY: usize = 1024;

/// Where two give the same setting, the later one wins.
const IDENTITY_VARIABLES: [(&str, Setting); 14] = [
    ("AWS_DEFAULT_REGION", Setting::Region),
    ("AWS_REGION", Setting::Region),
    ("AWS_ACCESS_KEY_ID", Setting::AccessKeyId),
    ("AWS_SECRET_ACCESS_KEY", Setting::SecretAccessKey),
    ("AWS_SESSION_TOKEN", Setting::Token),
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
}

/// Without any, the client would ask the cloud's metadata address. So there is no way to have none.
pub enum S3Credentials {
    Keys { id: String, secret: String, session_token: Option<String> },
    Ambient(Environment),
}

impl Service for AmazonS3 {
    fn client(&self) -> &dyn Client {
        self
    }
}

impl Objects {
    pub fn s3(bucket: S3Bucket) -> Result<Self> {
        check_name("bucket", &bucket.name)?;
        let endpoint = bucket.endpoint.map(|text| parse_endpoint("endpoint", &text)).transpose()?;
        let (options, retry) = client_settings(endpoint.as_ref().is_some_and(|url| url.scheme() == "http"));
        let mut builder = with_credentials(bucket.credentials)?
            .with_bucket_name(&bucket.name)
            .with_client_options(options)
            .with_retry(retry)
            .with_disable_bulk_delete(true);
        if let Some(region) = bucket.region {
            builder = builder.with_region(region);
        }
        let mut label = format!("S3 bucket {}", bucket.name);
        if let Some(endpoint) = endpoint.as_ref().map(|url| url.as_str().trim_end_matches('/')) {
            builder = builder.with_endpoint(endpoint);
            label += &format!(" at {endpoint}");
        }
        check_header_settings(&builder)?;
        let Ok(prefix) = Key::parse(bucket.prefix.unwrap_or_default()) else {
            fail!(
                InvalidArgument,
                "prefix must be a path without empty, . or .. parts, and without control characters"
            );
        };
        let prefix = if prefix.as_ref().is_empty() { String::new() } else { format!("{prefix}/") };
        let client = builder.build().map_err(|cause| failure::unopened(&cause, &label))?;
        Ok(Self { service: Box::new(client), label, prefix, longest_turn_key: LONGEST_TURN_KEY })
    }
}

fn with_credentials(credentials: S3Credentials) -> Result<AmazonS3Builder> {
    let environment = match credentials {
        S3Credentials::Ambient(environment) => environment,
        S3Credentials::Keys { id, secret, session_token } => {
            let builder = AmazonS3Builder::new().with_access_key_id(id).with_secret_access_key(secret);
            return Ok(session_token
                .into_iter()
                .filter(|token| !token.is_empty())
                .fold(builder, AmazonS3Builder::with_token));
        }
    };
    let builder = configure(AmazonS3Builder::new(), &environment, &IDENTITY_VARIABLES, AmazonS3Builder::with_config);
    let has = |setting| builder.get_config_value(&setting).is_some();
    let asks_the_instance = !(has(Setting::AccessKeyId)
        || (has(Setting::WebIdentityTokenFile) && has(Setting::RoleArn))
        || has(Setting::ContainerCredentialsRelativeUri)
        || (has(Setting::ContainerCredentialsFullUri) && has(Setting::ContainerAuthorizationTokenFile)));
    // The client would quietly take the machine's role in the place of the container's.
    if asks_the_instance && has(Setting::ContainerCredentialsFullUri) {
        fail!(InvalidArgument, "AWS_CONTAINER_CREDENTIALS_FULL_URI needs AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    }
    if asks_the_instance
        && environment.get("AWS_EC2_METADATA_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true"))
    {
        fail!(InvalidArgument, "The environment has no AWS credentials, and AWS_EC2_METADATA_DISABLED is set");
    }
    Ok(builder)
}

/// The client panics on a header that is not ASCII.
fn check_header_settings(builder: &AmazonS3Builder) -> Result<()> {
    let secrets = [
        ("accessKeyId", Setting::AccessKeyId),
        ("secretAccessKey", Setting::SecretAccessKey),
        ("sessionToken", Setting::Token),
    ];
    for (name, setting) in secrets {
        let is_sound = |value: String| !value.is_empty() && value.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        if !builder.get_config_value(&setting).is_none_or(is_sound) {
            fail!(InvalidArgument, "The credentials' {name} must be printable ASCII, not empty and with no line break");
        }
    }
    builder.get_config_value(&Setting::Region).map_or(Ok(()), |region| check_name("region", &region))
}
