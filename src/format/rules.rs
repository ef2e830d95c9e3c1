//! The rules of Confluent's data contracts, such as field encryption. kafletch runs none of them.

use serde_json::Value;

/// What is to be done with a schema.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Use {
    Reading,
    Writing,
}

/// Returns why a registered schema cannot be used for reading or writing, if that needs the client
/// to run a rule. Migration rules run only on request, and so do not count.
pub fn unsupported_rule(answer: &Value, of: Use) -> Option<String> {
    let rules = &answer["ruleSet"];
    let (mode, consequence) = match of {
        Use::Reading => {
            ("READ", "set `schema_registry.raw_fields: true` to get the fields as they are stored")
        }
        Use::Writing => ("WRITE", "records written without it could leak or break the contract"),
    };
    let is_for_clients =
        rules["enableAt"].as_str().is_none_or(|it| ["ALL", "CLIENT"].contains(&it));
    let applies = |rule: &&Value| {
        is_for_clients
            && rule["disabled"] != true
            && rule["mode"].as_str().is_none_or(|it| it.contains(mode))
    };
    let lists =
        ["domainRules", "encodingRules"].into_iter().filter_map(|key| rules[key].as_array());
    let rule = lists.flatten().find(applies)?;
    let [name, kind] = ["name", "type"].map(|key| rule[key].as_str().unwrap_or_default());
    Some(format!(
        "it has the rule {name:?} of type {kind:?}, which kafletch cannot run; {consequence}"
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rule_counts_where_a_client_would_run_it() {
        let refuses = |rules| {
            [Use::Reading, Use::Writing]
                .map(|of| unsupported_rule(&json!({"ruleSet": &rules}), of).is_some())
        };
        assert_eq!(refuses(json!(null)), [false, false]);
        assert_eq!(refuses(json!({"domainRules": [{"mode": "WRITEREAD"}]})), [true, true]);
        assert_eq!(refuses(json!({"domainRules": [{"mode": "WRITE"}]})), [false, true]);
        assert_eq!(
            refuses(json!({"encodingRules": [{"mode": "READ"}], "enableAt": "CLIENT"})),
            [true, false]
        );
        assert_eq!(
            refuses(json!({"domainRules": [{"mode": "WRITE", "disabled": true}]})),
            [false, false]
        );
        assert_eq!(
            refuses(json!({"domainRules": [{"mode": "WRITE"}], "enableAt": "SERVER"})),
            [false, false]
        );
        assert_eq!(refuses(json!({"migrationRules": [{"mode": "UPDOWN"}]})), [false, false]);
    }
}
