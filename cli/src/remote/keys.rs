//! `convoke keys` and `convoke audit`.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use convoke_runtime::Namespace;
use convoke_runtime::Scope;
use convoke_service::access::{AuditEntry, Grant, Key};
use reqwest::Method;
use serde_json::{Value, json};

use super::{Remote, RemoteArgs};
use crate::say;
use crate::stop::Stop;

#[derive(Args)]
pub struct KeysArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

#[derive(Subcommand)]
enum Action {
    /// Make a key, and print it this once
    Create {
        /// Who will hold it
        actor: String,
        /// What it may do, with commas between
        #[arg(long, required = true, value_delimiter = ',', value_parser = scope())]
        scopes: Vec<Scope>,
        /// What `approvers` may name it by, with commas between
        #[arg(long, value_delimiter = ',')]
        groups: Vec<String>,
        /// [default: your own]
        #[arg(long)]
        namespace: Option<Namespace>,
        #[arg(long)]
        organization: Option<String>,
        /// The most requests in a minute; 0 for no limit [default: the server's]
        #[arg(long)]
        rate: Option<u32>,
    },
    /// List the keys
    List,
    /// Revoke a key
    Revoke {
        /// As the list shows it
        id: String,
    },
}

#[derive(Args)]
pub struct AuditArgs {
    /// The most entries to show
    #[arg(long, default_value_t = 50)]
    count: usize,
    /// Only the entries with a lower number
    #[arg(long, value_name = "NUMBER")]
    before: Option<u64>,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

fn scope() -> impl TypedValueParser<Value = Scope> {
    PossibleValuesParser::new(Scope::ALL.map(Scope::name))
        .try_map(|name| Scope::named(&name).ok_or("no such scope"))
}

pub async fn keys(server: &Remote, args: &KeysArgs) -> Result<(), Stop> {
    match &args.action {
        Action::Create { actor, scopes, groups, namespace, organization, rate } => {
            let (actor, scopes, groups) = (actor.clone(), scopes.clone(), groups.clone());
            let (namespace, organization) = (namespace.clone(), organization.clone());
            let grant = Grant { actor, scopes, namespace, organization, groups, rate: *rate };
            let made: Value = server.post(&["keys"], grant).await?;
            let text = |key: &str| made[key].as_str().unwrap_or_default();
            say::note(format_args!(
                "the key's id is {}; the key itself is not shown again",
                text("id")
            ));
            say::report(&made, text("secret"))
        }
        Action::List => say::list(&server.get::<Vec<Key>>(&["keys"], &[]).await?, describe_key),
        Action::Revoke { id } => {
            // A whole key that is pasted here must not end up in a URL.
            let id = id.split('_').nth(1).unwrap_or(id);
            server.command(Method::DELETE, &["keys", id], &[]).await?;
            say::report(json!({ "revoked": id }), format_args!("revoked {id}"))
        }
    }
}

fn describe_key(Key { id, created, grant }: &Key) -> String {
    let scopes: Vec<&str> = grant.scopes.iter().map(|scope| scope.name()).collect();
    let (actor, namespace) = (&grant.actor, grant.namespace.as_ref().map_or("", Namespace::as_str));
    let (at, scopes, groups) = (say::time(*created), scopes.join(","), grant.groups.join(","));
    format!("{id}  {at}  {namespace:12}  {actor:20}  {scopes:20}  {groups}")
}

pub async fn audit(server: &Remote, args: &AuditArgs) -> Result<(), Stop> {
    let before = args.before.map(|number| number.to_string()).unwrap_or_default();
    let query = [("count", args.count.to_string()), ("before", before)];
    let entries: Vec<AuditEntry> = server.get(&["audit"], &query).await?;
    say::list(&entries, |AuditEntry { number, at, actor, request, status, detail, .. }| {
        let status = status.map_or("???".to_owned(), |status| status.to_string());
        let (at, detail) = (say::time(*at), detail.as_deref().unwrap_or_default());
        format!("{number:>6}  {at}  {actor}  {status} {request}  {detail}")
    })
}
