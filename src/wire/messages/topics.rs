//! Creating topics, and reading their settings.

use crate::partition::TopicId;
use crate::wire::ErrorCode;
use crate::wire::declare::{messages, request, response};

// From version 4 the broker's defaults can be asked for (KIP-464).
request!("CreateTopics", key 19, versions 4..=7, flexible from 5,
    CreateTopicsRequest => CreateTopicsResponse);
response!(CreateTopicsResponse, |_| ErrorCode::NONE);

messages! {
    struct CreateTopicsRequest {
        topics: Vec<CreatableTopic>,
        timeout_ms: i32,
        validate_only: bool,
    }

    struct CreatableTopic {
        name: String,
        num_partitions: i32 = -1,
        replication_factor: i16 = -1,
        assignments: Vec<ReplicaAssignment>,
        configs: Vec<TopicConfig>,
    }

    struct ReplicaAssignment {
        partition_index: i32,
        broker_ids: Vec<i32>,
    }

    struct TopicConfig {
        name: String,
        value: Option<String>,
    }

    struct CreateTopicsResponse {
        throttle_time_ms: i32,
        topics: Vec<CreatedTopic>,
    }

    struct CreatedTopic {
        name: String,
        topic_id: TopicId [7..],
        error_code: ErrorCode,
        error_message: Option<String>,
        num_partitions: i32 [5..] = -1,
        replication_factor: i16 [5..] = -1,
        configs: Option<Vec<CreatedConfig>> [5..],
    }

    struct CreatedConfig {
        name: String,
        value: Option<String>,
        read_only: bool,
        config_source: i8,
        is_sensitive: bool,
    }
}

request!("DescribeConfigs", key 32, versions 1..=4, flexible from 4,
    DescribeConfigsRequest => DescribeConfigsResponse);
response!(DescribeConfigsResponse, |_| ErrorCode::NONE);

messages! {
    struct DescribeConfigsRequest {
        resources: Vec<ConfigResource>,
        include_synonyms: bool,
        include_documentation: bool [3..],
    }

    struct ConfigResource {
        resource_type: i8,
        resource_name: String,
        configuration_keys: Option<Vec<String>>,
    }

    struct DescribeConfigsResponse {
        throttle_time_ms: i32,
        results: Vec<DescribedResource>,
    }

    struct DescribedResource {
        error_code: ErrorCode,
        error_message: Option<String>,
        resource_type: i8,
        resource_name: String,
        configs: Vec<DescribedConfig>,
    }

    struct DescribedConfig {
        name: String,
        value: Option<String>,
        read_only: bool,
        config_source: i8,
        is_sensitive: bool,
        synonyms: Vec<ConfigSynonym>,
        config_type: i8 [3..],
        documentation: Option<String> [3..],
    }

    struct ConfigSynonym {
        name: String,
        value: Option<String>,
        source: i8,
    }
}
