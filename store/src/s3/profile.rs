//! AWS profiles, from `~/.aws/credentials` and `~/.aws/config`, which object_store does not read.
//!
//! Left to itself it would fall through to the machine's own role, and act as someone else without a word.

use std::{fs, io::ErrorKind, path::PathBuf};

use anyhow::{Context, Result, anyhow};
use chessprint_config::misuse;
use configparser::ini::Ini;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};

const DEFAULT_PROFILE: &str = "default";
/// A profile with one of these gets its keys from a service or a program, which only Amazon's own tools can ask.
const INDIRECT_CREDENTIALS: [&str; 4] = ["sso_session", "sso_start_url", "role_arn", "credential_process"];

/// Reads an environment variable.
type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

struct Profile {
    name: String,
    credentials: Ini,
    config: Ini,
}

/// Adds what the profile says to `builder`, wherever the variables in it have said nothing.
pub fn complete(mut builder: AmazonS3Builder, environment: Environment<'_>) -> Result<AmazonS3Builder> {
    let is_set = |key| builder.get_config_value(&key).is_some();
    let is_anonymous =
        builder.get_config_value(&AmazonS3ConfigKey::SkipSignature).is_some_and(|on| on == "true");
    let has_credentials = is_anonymous
        || is_set(AmazonS3ConfigKey::AccessKeyId)
        || is_set(AmazonS3ConfigKey::WebIdentityTokenFile);
    let has_region = is_set(AmazonS3ConfigKey::Region);
    let has_endpoint = is_set(AmazonS3ConfigKey::Endpoint) || is_set(AmazonS3ConfigKey::S3Endpoint);

    let chosen = environment("AWS_PROFILE").filter(|name| !name.is_empty());
    if has_credentials && chosen.is_none() {
        return Ok(builder);
    }
    let profile = Profile::read(chosen.as_deref().unwrap_or(DEFAULT_PROFILE), environment)?;
    if !has_credentials {
        if chosen.is_some() && !profile.exists() {
            misuse!(
                "AWS_PROFILE is {:?}, and neither ~/.aws/credentials nor ~/.aws/config has it",
                profile.name
            );
        }
        builder = profile.add_credentials(builder)?;
    }
    if !has_region && let Some(region) = profile.get("region") {
        builder = builder.with_region(region);
    }
    if !has_endpoint && let Some(endpoint) = profile.get("endpoint_url") {
        builder = builder.with_endpoint(endpoint);
    }
    Ok(builder)
}

impl Profile {
    fn read(name: &str, environment: Environment<'_>) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            credentials: read_file("AWS_SHARED_CREDENTIALS_FILE", "credentials", environment)?,
            config: read_file("AWS_CONFIG_FILE", "config", environment)?,
        })
    }

    /// The heading of its section in the `config` file.
    fn config_section(&self) -> String {
        if self.name == DEFAULT_PROFILE { self.name.clone() } else { format!("profile {}", self.name) }
    }

    fn exists(&self) -> bool {
        self.credentials.sections().contains(&self.name)
            || self.config.sections().contains(&self.config_section())
    }

    fn get(&self, key: &str) -> Option<String> {
        self.credentials.get(&self.name, key).or_else(|| self.config.get(&self.config_section(), key))
    }

    fn add_credentials(&self, mut builder: AmazonS3Builder) -> Result<AmazonS3Builder> {
        let name = &self.name;
        if let Some(key) = INDIRECT_CREDENTIALS.iter().find(|key| self.get(key).is_some()) {
            misuse!(
                "the AWS profile {name:?} has {key}, and only a profile with its own keys can be used: set the \
                 variables that `aws configure export-credentials --format env` prints"
            );
        }
        for (key, config_key) in [
            ("aws_access_key_id", AmazonS3ConfigKey::AccessKeyId),
            ("aws_secret_access_key", AmazonS3ConfigKey::SecretAccessKey),
            ("aws_session_token", AmazonS3ConfigKey::Token),
        ] {
            if let Some(value) = self.get(key) {
                builder = builder.with_config(config_key, value);
            }
        }
        Ok(builder)
    }
}

/// The file that `variable` names, or else `~/.aws/NAME`. A missing file is an empty one.
fn read_file(variable: &str, name: &str, environment: Environment<'_>) -> Result<Ini> {
    let mut ini = Ini::new_cs();
    let home = environment("HOME").or_else(|| environment("USERPROFILE"));
    let in_home = home.map(|home| PathBuf::from(home).join(".aws").join(name));
    let Some(path) = environment(variable).map(PathBuf::from).or(in_home) else { return Ok(ini) };
    let cannot_read = || format!("cannot read {}", path.display());
    let text = match fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(ini),
        text => text.with_context(cannot_read)?,
    };
    ini.read(text).map_err(|error| anyhow!(error)).with_context(cannot_read)?;
    Ok(ini)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CREDENTIALS: &str = "[default]\naws_access_key_id = first\naws_secret_access_key = a/b+c=\n\
                               [Lab]\r\naws_access_key_id=second\r\naws_secret_access_key=d\r\n";
    const CONFIG: &str = "[profile Lab]\nregion = eu-north-1\nendpoint_url = http://127.0.0.1:9\n\
                          [profile work]\nsso_session = company\n";

    /// With those two files in the home folder.
    fn completed(builder: AmazonS3Builder, profile: Option<&str>) -> Result<AmazonS3Builder> {
        let home = tempfile::tempdir()?;
        fs::create_dir(home.path().join(".aws"))?;
        fs::write(home.path().join(".aws/credentials"), CREDENTIALS)?;
        fs::write(home.path().join(".aws/config"), CONFIG)?;
        complete(builder, &|name| match name {
            "HOME" => home.path().to_str().map(String::from),
            "AWS_PROFILE" => profile.map(String::from),
            _ => None,
        })
    }

    fn value(builder: &AmazonS3Builder, key: AmazonS3ConfigKey) -> String {
        builder.get_config_value(&key).unwrap_or_default()
    }

    #[test]
    fn a_profile_gives_what_the_variables_do_not() {
        let default = completed(AmazonS3Builder::new(), None).unwrap();
        assert_eq!(value(&default, AmazonS3ConfigKey::SecretAccessKey), "a/b+c=");

        let lab = completed(AmazonS3Builder::new().with_region("us-east-2"), Some("Lab")).unwrap();
        assert_eq!(value(&lab, AmazonS3ConfigKey::AccessKeyId), "second");
        assert_eq!(value(&lab, AmazonS3ConfigKey::Endpoint), "http://127.0.0.1:9");
        assert_eq!(value(&lab, AmazonS3ConfigKey::Region), "us-east-2");

        let exported = completed(AmazonS3Builder::new().with_access_key_id("third"), Some("work")).unwrap();
        assert_eq!(value(&exported, AmazonS3ConfigKey::AccessKeyId), "third");
    }

    #[test]
    fn a_profile_that_cannot_be_used_is_refused_by_name() {
        let refusal = |profile| completed(AmazonS3Builder::new(), Some(profile)).unwrap_err().to_string();
        assert!(refusal("work").contains("\"work\" has sso_session"));
        assert!(refusal("absent").contains("\"absent\", and neither"));
    }
}
