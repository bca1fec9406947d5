use std::fs;
use std::time::{Duration, SystemTime};

use super::*;
use crate::config::AwsCredentials;

/// The URLs are what botocore 1.43's `SigV4QueryAuth` makes of the same inputs.
#[test]
fn signatures_are_those_of_amazons_own_signer() {
    let keys = AwsCredentials::new("AKIDEXAMPLE", "not/a+real/secret");
    let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);

    let host = "kafka.eu-west-2.amazonaws.com".to_owned();
    let request = SignedRequest::new(host, "eu-west-2", &keys, at(1_709_251_199));
    let url = "https://kafka.eu-west-2.amazonaws.com/?Action=kafka-cluster%3AConnect\
        &X-Amz-Algorithm=AWS4-HMAC-SHA256\
        &X-Amz-Credential=AKIDEXAMPLE%2F20240229%2Feu-west-2%2Fkafka-cluster%2Faws4_request\
        &X-Amz-Date=20240229T235959Z&X-Amz-Expires=900&X-Amz-SignedHeaders=host\
        &X-Amz-Signature=7d8c838bef699e4886572c01e869c68bf10a4ef4a5d101e1e37e55008b078405";
    let sent = URL_SAFE_NO_PAD.decode(token(&request).value.expose());
    let version = env!("CARGO_PKG_VERSION");
    assert_eq!(
        sent.unwrap(),
        format!("{url}&User-Agent=batchwright%2F{version}").as_bytes()
    );

    let host = "b-2.orders.x1y2z3.c4.kafka.ap-southeast-1.amazonaws.com";
    let keys = keys.session_token("Fwo+G/ZX Iv~é==");
    let request = SignedRequest::new(host.into(), "ap-southeast-1", &keys, at(1_799_129_228));
    let expected = serde_json::json!({
        "version": "2020_10_22",
        "host": host,
        "user-agent": USER_AGENT,
        "action": "kafka-cluster:Connect",
        "x-amz-algorithm": "AWS4-HMAC-SHA256",
        "x-amz-credential": "AKIDEXAMPLE/20270105/ap-southeast-1/kafka-cluster/aws4_request",
        "x-amz-date": "20270105T060708Z",
        "x-amz-expires": "900",
        "x-amz-security-token": "Fwo+G/ZX Iv~é==",
        "x-amz-signedheaders": "host",
        "x-amz-signature": "644cfb0ef5c92401baf3b130a1f6f4b13d185a10669f9684f0ce255aef4d33f1",
    });
    assert_eq!(payload(&request).parse::<Value>().unwrap(), expected);
}

const CREDENTIALS: &str = "\u{feff}# ours\r\n[default]\r\naws_access_key_id = usual\r\n\
    aws_secret_access_key = hunter2\r\n\r\n[work]\r\nAWS_ACCESS_KEY_ID=work\r\n\
    aws_secret_access_key=a/b+c=\r\naws_session_token=to=ken\r\n\
    [admin]\r\naws_access_key_id=base\r\naws_secret_access_key=hunter2\r\n[half]\r\naws_secret_access_key=hunter2";
const CONFIG: &str = "[default]\nregion = eu-north-1\ns3 =\n  region = us-west-2\n  max_queue_size = 10\n\
    [profile admin]\nrole_arn = arn:aws:iam::1:role/admin\n[profile people]\nsso_session = s\n\
    [profile slipped]\naws_access_key_id=a\naws_secret_access_key=hunter2\noutput=json\n role_arn=r\n\
    [profile  apart]\naws_access_key_id=apart\naws_secret_access_key=hunter2\n";

/// A home with those two files, and these variables.
fn environment(home: &tempfile::TempDir, variables: &str) -> Environment {
    let dir = home.path().join(".aws");
    fs::create_dir_all(&dir).unwrap();
    fs::write(dir.join("credentials"), CREDENTIALS).unwrap();
    fs::write(dir.join("config"), CONFIG).unwrap();
    let pairs = variables
        .split_whitespace()
        .filter_map(|pair| pair.split_once('='));
    Environment {
        variables: pairs
            .map(|(name, value)| (name.into(), value.into()))
            .collect(),
        home: Some(home.path().into()),
    }
}

fn settings(profile: Option<&str>) -> AwsConfig {
    AwsConfig {
        form: AwsForm::OwnMechanism,
        callback: None,
        profile: profile.map(Into::into),
        region: None,
    }
}

#[test]
fn keys_come_from_a_named_profile_then_the_environment_then_the_usual_profile() {
    let home = tempfile::tempdir().unwrap();
    let found = |variables, profile| environment(&home, variables).credentials(&settings(profile));
    let in_environment =
        "AWS_ACCESS_KEY_ID=env AWS_SECRET_ACCESS_KEY=s AWS_SESSION_TOKEN=t AWS_PROFILE=apart";
    let work = AwsCredentials::new("work", "a/b+c=").session_token("to=ken");
    assert_eq!(found(in_environment, Some("work")), Ok(work));
    assert_eq!(
        found(in_environment, None),
        Ok(AwsCredentials::new("env", "s").session_token("t"))
    );
    assert_eq!(
        found("AWS_PROFILE=apart", None).unwrap().access_key_id,
        "apart"
    );
    assert_eq!(
        found("AWS_ACCESS_KEY_ID=", None).unwrap().access_key_id,
        "usual"
    );

    for (variables, id) in [
        (
            "AWS_PROFILE= AWS_ACCESS_KEY_ID=env AWS_SECRET_ACCESS_KEY=s",
            "env",
        ),
        ("KAFKA_OPTS=-Daws.profile=apart AWS_PROFILE=apart", "apart"),
    ] {
        assert_eq!(found(variables, None).unwrap().access_key_id, id);
    }

    // None of these falls through to the usual profile, which is someone else.
    for (variables, profile, cause) in [
        ("", Some("admin"), "role_arn"),
        ("AWS_PROFILE=people", None, "sso_session"),
        (
            in_environment,
            Some("missing"),
            "no AWS keys in the AWS profile missing",
        ),
        ("", Some("slipped"), "indented further"),
        ("", Some("half"), "only one of"),
        ("AWS_ACCESS_KEY_ID=env", None, "only one of"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE=/t", None, "web identity"),
        (
            "AWS_SHARED_CREDENTIALS_FILE=/no/such",
            None,
            "/no/such, which AWS_SHARED_CREDENTIALS_FILE names",
        ),
        (
            "AWS_CONFIG_FILE=~/no/such",
            None,
            "which AWS_CONFIG_FILE names",
        ),
        ("AWS_PROFILE=", None, "AWS_PROFILE is empty"),
        ("AWS_SHARED_CREDENTIALS_FILE=", None, "FILE is empty"),
        ("KAFKA_OPTS=-Daws.profile=work", None, "set AWS_PROFILE"),
        (
            "KAFKA_OPTS=-Daws.accessKeyId=hunter2",
            None,
            "set AWS_ACCESS_KEY_ID",
        ),
        ("AWS_DEFAULT_PROFILE=work", None, "set AWS_PROFILE"),
        (
            "AWS_ACCESS_KEY=a AWS_SECRET_KEY=hunter2",
            None,
            "set AWS_SECRET_ACCESS_KEY",
        ),
        ("AWS_PROFILE=missing", None, "metadata services"),
    ] {
        let error = found(variables, profile).unwrap_err().to_string();
        assert!(
            error.contains(cause) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn a_file_under_the_home_folder_is_found_by_its_tilde() {
    let home = tempfile::tempdir().unwrap();
    let keys = "[default]\n  aws_access_key_id=service\n  aws_secret_access_key=s\n";
    fs::write(home.path().join("keys"), keys).unwrap();
    let regions = "[profile default]\nregion=ca-central-1\n[default]\nregion=us-west-1\n";
    fs::write(home.path().join("regions"), regions).unwrap();
    let environment = environment(
        &home,
        "AWS_SHARED_CREDENTIALS_FILE=~/keys AWS_CONFIG_FILE=~/regions",
    );
    assert_eq!(
        environment.credentials(&settings(None)),
        Ok(AwsCredentials::new("service", "s"))
    );
    assert_eq!(
        environment.region(&settings(None), "localhost").unwrap(),
        "ca-central-1"
    );
}

#[test]
fn the_region_is_in_the_brokers_name_or_else_configured() {
    let home = tempfile::tempdir().unwrap();
    let region = |variables, host| environment(&home, variables).region(&settings(None), host);
    for (host, expected) in [
        (
            "b-1.was-us-east-1.a1.c2.kafka.eu-west-1.amazonaws.com",
            "eu-west-1",
        ),
        (
            "boot-a1.c3.kafka-serverless.us-gov-west-1.amazonaws.com.",
            "us-gov-west-1",
        ),
        ("B-1.X.C2.KAFKA.CN-NORTH-1.AMAZONAWS.COM.CN", "cn-north-1"),
        ("kafka-ap-southeast-2.corp.example", "ap-southeast-2"),
        (
            "vpce-0a-1b-us-east-1a.vpce-svc-0c.eu-west-1.vpce.amazonaws.com",
            "eu-west-1",
        ),
        ("orders-1.eu-west-1.elb.amazonaws.com", "eu-west-1"),
        ("orders-1.elb.eu-west-1.amazonaws.com", "eu-west-1"),
        ("ec2-192-0-2-1.eu-west-1.compute.amazonaws.com", "eu-west-1"),
        (
            "b-1.a.c2.kafka.eusc-de-east-1.amazonaws.com",
            "eusc-de-east-1",
        ),
        ("ec2-192-0-2-1.compute-1.amazonaws.com", "sa-east-1"),
        ("kafka.corp.example", "sa-east-1"),
    ] {
        assert_eq!(region("AWS_REGION=sa-east-1", host).unwrap(), expected);
    }
    assert_eq!(region("", "localhost").unwrap(), "eu-north-1");
    for variables in ["AWS_PROFILE=work", "AWS_REGION=a/b?c"] {
        let error = region(variables, "localhost").unwrap_err();
        assert!(error.message().contains("set AWS_REGION"));
    }
}
