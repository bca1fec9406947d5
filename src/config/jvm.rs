//! What the environment tells Kafka's Java tools. It is not honoured here, and must not be lost
//! in silence where it would change who logs in, or whom they trust.

use std::env;

pub(super) const KAFKA_OPTS: &str = "KAFKA_OPTS";

/// The variable that names a JAAS file, if one does.
pub(super) fn naming_jaas_file() -> Option<&'static str> {
    let variables = [
        KAFKA_OPTS,
        "JAVA_OPTS",
        "JAVA_TOOL_OPTIONS",
        "JDK_JAVA_OPTIONS",
        "_JAVA_OPTIONS",
    ];
    (variables.into_iter()).find(|variable| sets(variable, "java.security.auth.login.config"))
}

pub(super) fn sets(variable: &str, property: &str) -> bool {
    let options = env::var_os(variable).unwrap_or_default();
    (options.to_string_lossy()).contains(&format!("-D{property}="))
}
