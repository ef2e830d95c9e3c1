//! `kafletch topics` and `kafletch groups`.

use std::collections::BTreeSet;
use std::io;

use futures_util::future::try_join_all;
use kafletch::{
    Admin, Error, ErrorCode, GroupInfo, MemberInfo, NewTopic, PartitionInfo, TopicInfo,
};

use crate::args::{CreateTopic, Groups, Settings, TopicAction, Topics};
use crate::failure::Failure;
use kafletch::files::Table;

macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}

type Row = Vec<String>;

pub async fn topics(args: Topics) -> Result<(), Failure> {
    if let Some(TopicAction::Create(args)) = args.action {
        return create_topic(args).await;
    }
    let admin = admin(&args.settings)?;
    if args.topics.is_empty() {
        let topics = admin.topics().await?;
        let shown = topics.iter().filter(|topic| args.internal || !topic.is_internal);
        return print(row!["TOPIC", "PARTITIONS", "REPLICAS", "OFFSETS"], shown.map(topic_summary));
    }
    let topics = try_join_all(args.topics.iter().map(|name| admin.topic(name))).await?;
    let rows = topics
        .iter()
        .flat_map(|topic| topic.partitions.iter().map(|it| partition_row(&topic.name, it)));
    print(row!["TOPIC", "PARTITION", "LEADER", "REPLICAS", "IN-SYNC", "START", "END"], rows)
}

async fn create_topic(args: CreateTopic) -> Result<(), Failure> {
    let topic = NewTopic::new(&args.topic);
    let topic = args.partitions.into_iter().fold(topic, NewTopic::with_partitions);
    let topic = args.replicas.into_iter().fold(topic, NewTopic::with_replicas);
    let topic =
        args.configs.iter().fold(topic, |topic, (key, value)| topic.with_config(key, value));
    match admin(&args.settings)?.create_topic(topic).await {
        Err(Error::Refused { code: ErrorCode::TOPIC_ALREADY_EXISTS, .. }) if args.if_not_exists => {
            Ok(())
        }
        outcome => Ok(outcome?),
    }
}

pub async fn groups(args: Groups) -> Result<(), Failure> {
    let admin = admin(&args.settings)?;
    if args.groups.is_empty() {
        return print(
            row!["GROUP", "STATE", "MEMBERS", "LAG", "TOPICS"],
            admin.groups().await?.iter().map(group_summary),
        );
    }
    let groups = try_join_all(args.groups.iter().map(|name| admin.group(name))).await?;
    let header =
        row!["GROUP", "TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "CLIENT", "HOST", "MEMBER"];
    print(header, groups.iter().flat_map(group_rows))
}

fn admin(settings: &Settings) -> Result<Admin, Failure> {
    Ok(Admin::new(settings.for_admin()?.build()?))
}

fn topic_summary(topic: &TopicInfo) -> Row {
    let replicas = topic.partitions.iter().map(|partition| partition.replicas.len()).max();
    let span = |it: &PartitionInfo| Some(i128::from(it.log_end?) - i128::from(it.log_start?));
    let offsets: Option<i128> = topic.partitions.iter().map(span).sum();
    row![topic.name, topic.partitions.len(), or_dash(replicas), or_dash(offsets)]
}

fn partition_row(topic: &str, it: &PartitionInfo) -> Row {
    row![
        topic,
        it.partition,
        or_dash(it.leader),
        list(&it.replicas),
        list(&it.in_sync),
        or_dash(it.log_start),
        or_dash(it.log_end)
    ]
}

fn group_summary(group: &GroupInfo) -> Row {
    let lag = group.offsets.iter().filter_map(|offset| offset.lag()).reduce(u64::saturating_add);
    let topics: BTreeSet<_> = group.offsets.iter().map(|offset| offset.partition.topic()).collect();
    row![group.name, group.state, group.members.len(), or_dash(lag), list(topics)]
}

/// One row for each partition, and one for each member that has none.
fn group_rows(group: &GroupInfo) -> impl Iterator<Item = Row> {
    let describe = |member: &MemberInfo| row![member.client_id, member.host, member.member_id];
    let partitions = group.offsets.iter().map(move |it| {
        let owner = group.members.iter().find(|member| member.partitions.contains(&it.partition));
        let (topic, number) = (it.partition.topic(), it.partition.partition());
        let progress = row![
            group.name,
            topic,
            number,
            or_dash(it.committed),
            or_dash(it.log_end),
            or_dash(it.lag())
        ];
        [progress, owner.map_or(row!["-", "-", "-"], describe)].concat()
    });
    let idle = group.members.iter().filter(|member| member.partitions.is_empty());
    partitions.chain(
        idle.map(move |member| {
            [row![group.name, "-", "-", "-", "-", "-"], describe(member)].concat()
        }),
    )
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

fn list(items: impl IntoIterator<Item: ToString>) -> String {
    or_dash(items.into_iter().map(|item| item.to_string()).reduce(|list, item| list + "," + &item))
}

fn print(header: Row, rows: impl Iterator<Item = Row>) -> Result<(), Failure> {
    let rows: Vec<_> = [header].into_iter().chain(rows).collect();
    Table::default()
        .write(&rows, &mut io::stdout().lock())
        .map_err(|error| Failure::io("write to stdout", error))
}
