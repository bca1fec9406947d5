//! Against the testbed's mock of MSK, `MskIam.java`, which checks each signature itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use batchwright::config::AwsCredentials;

use super::*;

const REGION: (&str, &str) = ("AWS_REGION", "us-east-1");

fn both_forms(options: &str) -> [String; 2] {
    let package = "software.amazon.msk.auth.iam";
    let handler = format!("{package}.IAMOAuthBearerLoginCallbackHandler");
    [
        format!(
            "sasl.mechanism=AWS_MSK_IAM\nsasl.jaas.config={package}.IAMLoginModule required {options};
             sasl.client.callback.handler.class={package}.IAMClientCallbackHandler"
        ),
        format!(
            "sasl.mechanism=OAUTHBEARER
             sasl.jaas.config={SECURITY}.oauthbearer.OAuthBearerLoginModule required {options};
             sasl.login.callback.handler.class={handler}\nsasl.client.callback.handler.class={handler}"
        ),
    ]
}

#[test]
fn keys_in_the_environment_log_in_and_wrong_ones_do_not() {
    for settings in both_forms("") {
        let user = User::of("iam", &settings);
        let with_secret = |secret| {
            [
                REGION,
                ("AWS_ACCESS_KEY_ID", "ASIA1"),
                ("AWS_SECRET_ACCESS_KEY", secret),
                ("AWS_SESSION_TOKEN", "token/of+ASIA1"),
            ]
        };
        user.is_refused(&[REGION], &["no AWS keys in the environment"]);
        user.is_refused(&with_secret("secret-of-ASIA1")[1..], &["set AWS_REGION"]);
        let refused = user.is_refused(
            &with_secret("secret-of-another"),
            &["authentication failed"],
        );
        let log = refused.stderr + &user.sends(&with_secret("secret-of-ASIA1")).stderr;
        assert!(
            !log.contains("secret-of") && !log.contains("token/of"),
            "{log}"
        );
    }
}

#[test]
fn a_named_profile_comes_before_the_environment() {
    for settings in both_forms("awsProfileName=\"work\"") {
        let user = User::of("iam", &settings);
        let dir = user.home.path().join(".aws");
        fs::create_dir(&dir).unwrap();
        let keys = "[work]\naws_access_key_id = AKIA1\naws_secret_access_key = secret-of-AKIA1\n";
        fs::write(dir.join("credentials"), keys).unwrap();
        fs::write(dir.join("config"), "[profile work]\nregion = us-east-1\n").unwrap();
        user.sends(&[
            ("AWS_ACCESS_KEY_ID", "AKIA2"),
            ("AWS_SECRET_ACCESS_KEY", "wrong"),
        ]);
    }
}

#[test]
fn personal_keys_do_not_stand_in_for_a_services() {
    let [settings, _] = both_forms("");
    let at_home = |settings: &str| {
        let user = User::of("iam", settings);
        let home = user.home.path();
        fs::create_dir(home.join(".aws")).unwrap();
        let keys = |id, secret| {
            format!("[default]\naws_access_key_id={id}\naws_secret_access_key={secret}\n")
        };
        fs::write(home.join(".aws/config"), keys("AKIA1", "secret-of-AKIA1")).unwrap();
        fs::write(home.join("service"), keys("AKIA2", "revoked")).unwrap();
        user
    };
    // The personal keys work and the service's do not, so a refusal shows whose were tried.
    let user = at_home(&settings);
    let in_file = |name| [REGION, ("AWS_SHARED_CREDENTIALS_FILE", name)];
    user.is_refused(&in_file("~/service"), &["authentication failed"]);
    user.is_refused(
        &in_file("~/missing"),
        &["which AWS_SHARED_CREDENTIALS_FILE names"],
    );
    user.sends(&[REGION]);
    let jaas_file = ("KAFKA_OPTS", "-Djava.security.auth.login.config=jaas.conf");
    at_home("sasl.mechanism=AWS_MSK_IAM").is_refused(&[REGION, jaas_file], &["names a JAAS file"]);
}

#[test]
fn a_callbacks_changing_keys_are_taken_through_an_outage_with_no_record_lost() {
    thread::scope(|scope| {
        for settings in both_forms("") {
            let calls = Arc::new(AtomicU32::new(0));
            let counted = Arc::clone(&calls);
            let credentials = move || match counted.fetch_add(1, Ordering::Relaxed) {
                3 | 4 => Err("STS is down".into()),
                call => Ok(AwsCredentials::new(
                    format!("ASIA{call}"),
                    format!("secret-of-ASIA{call}"),
                )
                .session_token(format!("token/of+ASIA{call}"))),
            };
            let settings = builder("iam").properties(&settings);
            let settings = settings.aws_credentials(credentials).aws_region(REGION.1);
            scope.spawn(move || {
                assert_streams_until(settings, |_| calls.load(Ordering::Relaxed) > 6)
            });
        }
    });
}
