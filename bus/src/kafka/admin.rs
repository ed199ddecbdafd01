//! Looking at topics and groups, and creating topics.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::{Duration, Instant};

use futures_executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, ConfigSource, NewPartitions, ResourceSpecifier};
use rdkafka::client::DefaultClientContext;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::metadata::Metadata;
use rdkafka::{Offset, TopicPartitionList, bindings as c};

use super::acls::{self, Acl};
use super::admin_queue::Mode;
use super::alter::alter;
use super::connected::Connected;
use super::create;
use super::describe::Describing;
use super::ffi::to_string;
use super::settings::{self, REQUEST_TIMEOUT};
use super::topic::{NewTopic, TopicLayout, TopicSettings, layout_of};
use super::topic_fallback::{Concession, nearest_allowed};
use crate::BusError;
use crate::error::Context;
use dropgate_config::{Backend, Config};
use dropgate_records::TopicId;

const METADATA_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Admin {
    client: Connected<AdminClient<DefaultClientContext>>,
    brokers: String,
    backend: &'static Backend,
}

impl Admin {
    pub fn connect(config: &Config) -> Result<Self, BusError> {
        let client = Connected::new(&settings::admin(config), DefaultClientContext)?;
        Ok(Self { client, brokers: config.brokers().into(), backend: config.backend })
    }

    /// The names of the topics that the ACLs let this client see.
    pub fn topic_names(&self) -> Result<Vec<String>, BusError> {
        Ok(self.metadata_of(None)?.topics().iter().map(|topic| topic.name().into()).collect())
    }

    fn metadata(&self, topic: &str) -> Result<Metadata, BusError> {
        self.metadata_of(Some(topic))
    }

    fn metadata_of(&self, topic: Option<&str>) -> Result<Metadata, BusError> {
        let found = self.client.inner().fetch_metadata(topic, METADATA_TIMEOUT);
        let cause = self.take_error();
        found
            .map_err(|error| self.client.explain(cause.unwrap_or(error.to_string())))
            .context(format_args!("reach Kafka at {}", self.brokers))
    }

    /// Why the last connection failed, such as a wrong password. The wrapper never serves the queue that says so.
    fn take_error(&self) -> Option<String> {
        let mut cause = None;
        // SAFETY: the client is live, and each object is destroyed once, after its last use.
        unsafe {
            let queue = c::rd_kafka_queue_get_main(self.client.inner().native_ptr());
            while let event = c::rd_kafka_queue_poll(queue, 0)
                && !event.is_null()
            {
                let code = RDKafkaErrorCode::from(c::rd_kafka_event_error(event));
                if !matches!(code, RDKafkaErrorCode::NoError | RDKafkaErrorCode::AllBrokersDown) {
                    cause = Some(to_string(c::rd_kafka_event_error_string(event)));
                }
                c::rd_kafka_event_destroy(event);
            }
            c::rd_kafka_queue_destroy(queue);
        }
        cause.map(|cause| super::ffi::without_timing(&cause))
    }

    /// How many brokers the cluster of `topic` has.
    pub fn broker_count(&self, topic: &str) -> Result<usize, BusError> {
        Ok(self.metadata(topic)?.brokers().len())
    }

    /// `None` if the topic does not exist.
    pub fn layout(&self, topic: &str) -> Result<Option<TopicLayout>, BusError> {
        layout_of(&self.metadata(topic)?, topic)
    }

    /// `None` stands for a topic that does not exist. The embedded broker has no ids.
    pub fn ids(&self, topics: &[&str]) -> Result<Vec<Option<TopicId>>, BusError> {
        if !self.backend.has_admin_api {
            return Ok(vec![None; topics.len()]);
        }
        Describing::start(self.client.inner(), topics, false)?.ids()
    }

    /// Whether the partition has deleted its first records.
    pub fn is_trimmed(&self, topic: &str, partition: i32) -> Result<bool, BusError> {
        Ok(self.stored_offsets(topic, partition)?.start > 0)
    }

    /// The offsets of a partition that a `read_committed` reader can see.
    pub(crate) fn stored_offsets(&self, topic: &str, partition: i32) -> Result<Range<i64>, BusError> {
        let watermarks = self.client.inner().fetch_watermarks(topic, partition, METADATA_TIMEOUT);
        let (low, high) = watermarks.context(format_args!("read the offsets of {topic}"))?;
        Ok(low..high)
    }

    pub fn settings(&self, topic: &str) -> Result<TopicSettings, BusError> {
        if !self.backend.has_admin_api {
            return Ok(TopicSettings::default());
        }
        let action = format!("read the settings of {topic}");
        let described =
            block_on(self.client.describe_configs([&ResourceSpecifier::Topic(topic)], &options())).context(&action)?;
        let entries = Vec::from_iter(described.into_iter().flatten().flat_map(|resource| resource.entries));
        let own = entries.iter().filter(|entry| entry.source == ConfigSource::DynamicTopic);
        let overridden = own.map(|entry| entry.name.clone()).collect();
        let values: HashMap<String, String> =
            entries.into_iter().filter_map(|entry| Some((entry.name, entry.value?))).collect();
        // The client drops the cause of a refusal, and gives no entries.
        let max_bytes = values.get("max.message.bytes").and_then(|value| value.parse().ok());
        let max_bytes =
            max_bytes.ok_or("the topic is not there, or the DescribeConfigs permission is missing").context(&action)?;
        let is = |key: &str, word: &str| values.get(key).is_some_and(|value| value.contains(word));
        let bound = |key: &str| {
            // Before Kafka 3.6, one setting had both bounds.
            (values.get(key).or(values.get("message.timestamp.difference.max.ms")))
                .filter(|_| is("message.timestamp.type", "CreateTime"))
                .and_then(|value| value.parse().ok())
                .unwrap_or(i64::MAX)
        };
        let number = |key: &str| values.get(key)?.parse::<u64>().ok();
        let deletes = is("cleanup.policy", "delete");
        Ok(TopicSettings {
            max_bytes,
            overridden,
            retention: number("retention.ms").filter(|_| deletes).map(Duration::from_millis),
            retention_bytes: number("retention.bytes").filter(|_| deletes),
            min_in_sync: number("min.insync.replicas").unwrap_or(1),
            compacted: is("cleanup.policy", "compact"),
            unclean_election: is("unclean.leader.election.enable", "true"),
            max_millis_behind: bound("message.timestamp.before.max.ms"),
            max_millis_ahead: bound("message.timestamp.after.max.ms"),
        })
    }

    /// Changes one setting of a topic.
    pub fn alter(&self, topic: &str, key: &str, value: &str) -> Result<(), BusError> {
        alter(self.client.inner(), topic, key, value, Mode::Apply)
    }

    /// The broker's words, if the cluster would refuse this change whoever asks.
    pub fn objection_to(&self, topic: &str, key: &str, value: &str) -> Option<String> {
        match alter(self.client.inner(), topic, key, value, Mode::Validate) {
            Err(BusError::AgainstPolicy { words, .. }) => Some(words),
            _ => None,
        }
    }

    /// The rules for `topic`, by name, prefix or wildcard. `None` if the cluster has no authorizer.
    pub fn acls(&self, topic: &str) -> Result<Option<Vec<Acl>>, BusError> {
        let all = acls::read_all(self.client.inner())?;
        // librdkafka reports a refusal as no rules. Whoever may read them by a rule sees at least that one.
        if all.is_empty() {
            let authorizer = self.broker_setting(topic, "authorizer.class.name")?;
            let authorizer = authorizer.ok_or("that needs Describe on the cluster").context("read the ACLs")?;
            return Ok((!authorizer.is_empty()).then(Vec::new));
        }
        Ok(Some(all.into_iter().flatten().filter(|rule| rule.applies_to(topic)).collect()))
    }

    /// A setting of a broker in the cluster of `topic`. `None` without the permission to read it.
    fn broker_setting(&self, topic: &str, key: &str) -> Result<Option<String>, BusError> {
        let broker = ResourceSpecifier::Broker(self.metadata(topic)?.brokers().first().map_or(0, |broker| broker.id()));
        let described =
            block_on(self.client.describe_configs([&broker], &options())).context("read a broker's settings")?;
        let mut entries = described.into_iter().flatten().flat_map(|resource| resource.entries);
        Ok(entries.find(|entry| entry.name == key).map(|entry| entry.value.unwrap_or_default()))
    }

    /// The topic with the settings nearest to these that the cluster allows. It needs the permission to create it.
    pub fn allowed_form(&self, wanted: &NewTopic) -> Result<NewTopic, BusError> {
        self.nearest_allowed(wanted).map(|(topic, _)| topic)
    }

    fn nearest_allowed(&self, wanted: &NewTopic) -> Result<(NewTopic, Vec<Concession>), BusError> {
        nearest_allowed(wanted, |topic| self.request_one(topic, Mode::Validate))
    }

    fn request_one(&self, topic: &NewTopic, mode: Mode) -> Result<(), BusError> {
        create::request(self.client.inner(), std::slice::from_ref(topic), mode)?.into_iter().collect()
    }

    fn create_nearest_allowed(&self, wanted: &NewTopic) -> Result<(), BusError> {
        let (topic, concessions) = self.nearest_allowed(wanted)?;
        self.request_one(&topic, Mode::Apply)?;
        for Concession { key, value, cause } in concessions {
            let instead = value.as_deref().unwrap_or("the cluster's default");
            tracing::warn!(topic = topic.name, setting = key, instead, cause, "the cluster refuses a setting");
        }
        Ok(())
    }

    /// Creates each in its [allowed form](Self::allowed_form), and returns once the brokers show them. One that another
    /// gate has just created counts as created.
    pub fn create(&self, topics: &[NewTopic]) -> Result<(), BusError> {
        for (topic, outcome) in topics.iter().zip(create::request(self.client.inner(), topics, Mode::Apply)?) {
            match outcome {
                Err(BusError::AgainstPolicy { .. }) => self.create_nearest_allowed(topic)?,
                outcome => outcome?,
            }
        }
        let deadline = Instant::now() + METADATA_TIMEOUT;
        while Instant::now() < deadline && topics.iter().any(|topic| self.settings(&topic.name).is_err()) {
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    /// The consumer groups that the ACLs let this client see, each with its number of members.
    pub fn groups(&self) -> Result<BTreeMap<String, usize>, BusError> {
        if !self.backend.has_admin_api {
            return Ok(BTreeMap::new());
        }
        let began = std::time::Instant::now();
        let list = loop {
            match self.client.inner().fetch_group_list(None, REQUEST_TIMEOUT) {
                // A broker that has just started, or taken groups over, is still reading their offsets.
                Err(error)
                    if error.rdkafka_error_code() == Some(RDKafkaErrorCode::CoordinatorLoadInProgress)
                        && began.elapsed() < REQUEST_TIMEOUT =>
                {
                    std::thread::sleep(std::time::Duration::from_millis(100));
                }
                list => break list.context("list the consumer groups")?,
            }
        };
        Ok(list.groups().iter().map(|group| (group.name().into(), group.members().len())).collect())
    }

    /// Deletes a group that has no members, with its offsets. One that does not exist counts as deleted.
    pub fn delete_group(&self, group: &str) -> Result<(), BusError> {
        let action = format!("delete the group {group}");
        match block_on(self.client.delete_groups(&[group], &options())).context(&action)?.pop() {
            Some(Err((_, code))) if code != RDKafkaErrorCode::GroupIdNotFound => Err(code).context(&action),
            _ => Ok(()),
        }
    }

    /// Deletes each partition's records before its offset.
    pub fn delete_before(&self, topic: &str, cuts: impl IntoIterator<Item = (i32, i64)>) -> Result<(), BusError> {
        let action = format!("delete records of {topic}");
        let mut offsets = TopicPartitionList::new();
        for (partition, offset) in cuts {
            offsets.add_partition_offset(topic, partition, Offset::Offset(offset)).context(&action)?;
        }
        let deleted = block_on(self.client.delete_records(&offsets, &options())).context(&action)?;
        deleted.elements().iter().try_for_each(|element| element.error()).context(&action)
    }

    /// A topic that has that many partitions already counts as grown.
    pub fn grow(&self, topic: &str, partitions: usize) -> Result<(), BusError> {
        let grown = block_on(self.client.create_partitions([&NewPartitions::new(topic, partitions)], &options()));
        const ACTION: &str = "add partitions to";
        match grown.context(format_args!("{ACTION} {topic}"))?.pop() {
            Some(Err((
                topic,
                RDKafkaErrorCode::TopicAuthorizationFailed | RDKafkaErrorCode::ClusterAuthorizationFailed,
            ))) => Err(BusError::TopicDenied { action: ACTION, topic }),
            Some(Err((_, code))) if code != RDKafkaErrorCode::InvalidPartitions => {
                Err(code).context(format_args!("{ACTION} {topic}"))
            }
            _ => Ok(()),
        }
    }
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(2 * REQUEST_TIMEOUT)).operation_timeout(Some(REQUEST_TIMEOUT))
}
