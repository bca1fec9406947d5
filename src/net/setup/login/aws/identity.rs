//! Whose keys sign, and for which region. Nothing here uses the network.
//!
//! Where Amazon's library would find another identity first, this fails and does not skip it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, io};

use configparser::ini::Ini;
use regex::Regex;

use crate::config::{AwsConfig, AwsCredentials, quote, read_text};
use crate::error::Result;
use crate::net::setup::login::exchange::refused;

const WAY_OUT: &str = "put keys in the environment, as `aws configure export-credentials --format env` \
    prints them, or get them in a callback given to ConfigBuilder::aws_credentials";

const KAFKA_OPTS: &str = "KAFKA_OPTS";

/// The variables that choose a profile, each with its property in Java.
const CHOOSERS: [(&str, &str); 3] = [
    ("AWS_PROFILE", "aws.profile"),
    ("AWS_CONFIG_FILE", "aws.configFile"),
    ("AWS_SHARED_CREDENTIALS_FILE", "aws.sharedCredentialsFile"),
];

/// The process's `AWS_` variables, its `KAFKA_OPTS` and its home, as they are for this login.
pub(super) struct Environment {
    pub variables: HashMap<String, String>,
    pub home: Option<PathBuf>,
}

type Profile = HashMap<String, String>;

impl Environment {
    pub fn of_process() -> Self {
        let variables = env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .filter(|(name, _)| name.starts_with("AWS_") || name == KAFKA_OPTS);
        Self {
            variables: variables.collect(),
            home: env::home_dir(),
        }
    }

    pub fn credentials(&self, settings: &AwsConfig) -> Result<AwsCredentials> {
        if let Some(callback) = &settings.callback {
            return (callback.0)().map_err(|cause| {
                refused(format!("the AWS credentials callback failed: {cause}")).with_source(cause)
            });
        }
        if settings.profile.is_none() {
            if let Some(keys) = keys_in("the environment", |name| self.get(&name.to_uppercase()))? {
                return Ok(keys);
            }
            self.check_no_other_identity_is_named()?;
        }
        let name = self.profile_name(settings);
        let profile = self.profile(name)?;
        let name = quote::id(name);
        let indirect = [
            "role_arn",
            "sso_session",
            "sso_start_url",
            "credential_process",
        ];
        if let Some(key) = indirect.iter().find(|key| profile.contains_key(**key)) {
            return Err(refused(format!(
                "the AWS profile {name} gets its keys by {key}, which cannot be used here; {WAY_OUT}"
            )));
        }
        let place = format!("the AWS profile {name}");
        keys_in(&place, |key| profile.get(key).map(String::as_str))?.ok_or_else(|| {
            let first = if settings.profile.is_none() {
                "the environment or "
            } else {
                ""
            };
            refused(format!(
                "there are no AWS keys in {first}{place}, and the metadata services of EC2 and ECS \
                 are not asked; {WAY_OUT}"
            ))
        })
    }

    fn check_no_other_identity_is_named(&self) -> Result<()> {
        if self.get("AWS_WEB_IDENTITY_TOKEN_FILE").is_some() {
            return Err(refused(format!(
                "a web identity (AWS_WEB_IDENTITY_TOKEN_FILE) cannot be used here; {WAY_OUT}"
            )));
        }
        // Amazon's Java library does not take an empty one for the default either.
        let is_empty = |name: &&str| self.variables.contains_key(*name) && self.get(name).is_none();
        if let Some(name) = CHOOSERS.map(|it| it.0).into_iter().find(is_empty) {
            return Err(refused(format!(
                "{name} is empty; give it a value, or unset it for the default"
            )));
        }
        let options = self.get(KAFKA_OPTS).unwrap_or_default();
        let keys = ("AWS_ACCESS_KEY_ID", "aws.accessKeyId");
        let is_lost = |(name, property): &(&str, &str)| {
            options.contains(&format!("-D{property}=")) && self.get(name).is_none()
        };
        if let Some((name, property)) = CHOOSERS.into_iter().chain([keys]).find(is_lost) {
            return Err(refused(format!(
                "{property} in {KAFKA_OPTS} is not read; set {name}"
            )));
        }
        // Only some of Amazon's libraries read these, so neither reading nor passing over is safe.
        let older_names = [
            ("AWS_DEFAULT_PROFILE", "AWS_PROFILE"),
            ("AWS_SECRET_KEY", "AWS_SECRET_ACCESS_KEY"),
            (
                "AWS_CREDENTIAL_PROFILES_FILE",
                "AWS_SHARED_CREDENTIALS_FILE",
            ),
        ];
        let is_alone =
            |(old, new): &(&str, &str)| self.get(old).is_some() && self.get(new).is_none();
        match older_names.into_iter().find(is_alone) {
            Some((old, new)) => Err(refused(format!("{old} is not read; set {new}"))),
            None => Ok(()),
        }
    }

    pub fn region(&self, settings: &AwsConfig, host: &str) -> Result<String> {
        // The last in a name, as a cluster's own name comes earlier and may look like one.
        static IN_HOST: LazyLock<Regex> = LazyLock::new(|| {
            let any = r"^.*\.([a-z]{2,4}(?:-[a-z]+)+-\d+)(?:\.[a-z0-9-]+)?\.(?:amazonaws\.com(?:\.cn)?|api\.aws)\.?$";
            let known = r"^(?:.*[.-])?([a-z]{2}(?:-gov)?-(?:central|(?:north|south)(?:east|west)?|east|west)-\d)\b";
            Regex::new(&format!("{any}|{known}")).expect("the pattern is valid")
        });
        let host = host.to_ascii_lowercase();
        let in_host = IN_HOST
            .captures(&host)
            .map(|found| found.extract::<1>().1[0]);
        let region = (settings.region.as_deref())
            .or(in_host)
            .or(self.get("AWS_REGION"))
            .or(self.get("AWS_DEFAULT_REGION"));
        let region = match region {
            Some(region) => Some(region.to_owned()),
            None => self.profile(self.profile_name(settings))?.remove("region"),
        };
        let is_name = |region: &String| {
            let is_fit = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
            !region.is_empty() && region.bytes().all(is_fit)
        };
        region.filter(is_name).ok_or_else(|| {
            refused(
                "the broker's name gives no AWS region; set AWS_REGION to one such as us-east-1",
            )
        })
    }

    fn get(&self, name: &str) -> Option<&str> {
        let value = self.variables.get(name)?.trim();
        Some(value).filter(|value| !value.is_empty())
    }

    fn profile_name<'a>(&'a self, settings: &'a AwsConfig) -> &'a str {
        (settings.profile.as_deref().or(self.get("AWS_PROFILE"))).unwrap_or("default")
    }

    /// Read for each login, so that whatever renews the keys need only rewrite the file.
    fn profile(&self, name: &str) -> Result<Profile> {
        let mut profile = Profile::new();
        for (variable, file) in [
            ("AWS_CONFIG_FILE", "config"),
            ("AWS_SHARED_CREDENTIALS_FILE", "credentials"),
        ] {
            let Some(text) = self.read(variable, file)? else {
                continue;
            };
            let mut ini = Ini::new_cs();
            // An indented line belongs to the key above it, as the `region` under `s3 =` does.
            ini.set_multiline(true);
            ini.set_default_section("before any section");
            let malformed = |_| refused(format!("AWS's {file} file is not in its format"));
            let mut sections = Vec::from_iter(ini.read(text).map_err(malformed)?);
            // `[profile default]` overrides `[default]`.
            sections.sort_by(|(one, _), (other, _)| one.cmp(other));
            for (title, entries) in sections {
                let is_ours = match title.split_whitespace().collect::<Vec<_>>()[..] {
                    ["profile", title] => file == "config" && title == name,
                    [title] => title == name && (file == "credentials" || name == "default"),
                    _ => false,
                };
                let entries = entries.into_iter().filter(|_| is_ours);
                profile
                    .extend(entries.filter_map(|(key, value)| Some((key.to_lowercase(), value?))));
            }
        }
        profile.retain(|_, value| !value.is_empty());
        // An indented `role_arn` would be lost in the value above it.
        let runs_on = |value: &&String| value.contains('\n') && !value.starts_with(['\r', '\n']);
        match profile.values().find(runs_on) {
            Some(_) => Err(refused(format!(
                "the AWS profile {} has a line that is indented further than the one above it",
                quote::id(name)
            ))),
            None => Ok(profile),
        }
    }

    /// The file that `variable` names, which must be there, or else the usual one if it is.
    fn read(&self, variable: &str, usual: &str) -> Result<Option<String>> {
        let named = self.get(variable).map(Path::new);
        let path = match (named, &self.home) {
            // No shell expands it in a unit file or a container's settings, so Amazon's libraries do.
            (Some(path), Some(home)) => path
                .strip_prefix("~")
                .map_or(path.into(), |it| home.join(it)),
            (Some(path), None) => path.into(),
            (None, Some(home)) => home.join(".aws").join(usual),
            (None, None) => return Ok(None),
        };
        match read_text(&path) {
            Ok(text) => Ok(Some(text)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && named.is_none() => Ok(None),
            Err(cause) => {
                let by = named.map_or(String::new(), |_| format!(", which {variable} names"));
                Err(refused(format!(
                    "cannot read {}{by}: {cause}",
                    quote::path(&path)
                )))
            }
        }
    }
}

fn keys_in<'a>(
    place: &str,
    get: impl Fn(&str) -> Option<&'a str>,
) -> Result<Option<AwsCredentials>> {
    let keys = match (get("aws_access_key_id"), get("aws_secret_access_key")) {
        (Some(id), Some(secret)) => AwsCredentials::new(id, secret),
        (None, None) => return Ok(None),
        _ => {
            return Err(refused(format!(
                "{place} has only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )));
        }
    };
    Ok(Some(match get("aws_session_token") {
        Some(token) => keys.session_token(token),
        None => keys,
    }))
}
