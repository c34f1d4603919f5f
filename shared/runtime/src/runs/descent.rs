//! The runs that come from one, and so hold its data and are erased with it.

use std::collections::{BTreeSet, HashSet};

use convoke_engine::{AccountId, Run, RunId};
use convoke_plan::TaskKind;
use futures_util::future::try_join_all;

use super::Runs;
use super::journal::Journal;
use crate::base::Error;

const READ_AT_ONCE: usize = 16;

/// Which runs count, besides those that a run waits for.
#[derive(Clone, Copy)]
pub struct Reach {
    /// Those of START_WORKFLOW, other than a successor.
    pub started: bool,
    /// Successors and failure workflows.
    pub sequels: bool,
    pub forks: bool,
}

impl Reach {
    pub const AWAITED: Self = Self { started: false, sequels: false, forks: false };
    pub const ALL: Self = Self { started: true, sequels: true, forks: true };
}

pub struct Descent<T> {
    /// The root alone, unless it has been removed. Then its children, and so on.
    pub levels: Vec<Vec<(RunId, T)>>,
    /// The budgets that these runs set, and that no other run may be under.
    pub accounts: Vec<AccountId>,
    root: RunId,
    /// The run that started the root.
    origin: Option<RunId>,
    /// The nearest that come from the root, and do not count.
    survivors: Vec<RunId>,
    /// Those on the way that have a note of survivors.
    noted: Vec<RunId>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Link {
    Awaited,
    Started,
    Failure,
    Fork,
    /// From a note that a removal left.
    Survivor,
}

/// A run that another names.
enum Found<T> {
    /// It was never started, or by some other run.
    Stranger,
    /// Runs that it started may live on.
    Erased,
    Outside(Vec<AccountId>),
    Inside {
        seen: T,
        accounts: Vec<AccountId>,
    },
}

fn accounts_of(run: &Run) -> Vec<AccountId> {
    run.inheritance.accounts.iter().map(|account| account.id.clone()).collect()
}

impl Runs {
    /// Call it before the fork starts.
    pub async fn note_fork(&self, original: RunId, fork: RunId) -> Result<(), Error> {
        if self.peek(original, |it| !it.is_removed).await? {
            self.shared.forks.add(original, &[fork]).await?;
        }
        Ok(())
    }

    /// It needs no plan, so a run whose definition is unreadable is found too.
    pub async fn descent<T>(
        &self,
        root: RunId,
        reach: Reach,
        look: impl Fn(&Journal) -> T,
    ) -> Result<Descent<T>, Error> {
        let of_root = |it: &Journal| match it.is_removed {
            true => Ok((None, Vec::new(), None)),
            false => self
                .visible(it)
                .map(|run| (Some(look(it)), accounts_of(run), run.start.origin.map(|it| it.run))),
        };
        let (first, accounts, origin) = self.peek(root, of_root).await??;
        let (mut survivors, mut noted) = (Vec::new(), Vec::new());
        let (mut levels, mut seen) =
            (Vec::from_iter(first.map(|it| vec![(root, it)])), HashSet::from([root]));
        let (mut set, mut in_use) = (BTreeSet::from_iter(accounts.clone()), BTreeSet::new());
        let mut parents = vec![(root, accounts)];
        while !parents.is_empty() {
            let (mut level, mut next) = (Vec::new(), Vec::new());
            for (parent, above) in parents {
                let mut links = self.links(parent).await?;
                let mut named = HashSet::new();
                noted.extend(links.iter().find(|it| it.1 == Link::Survivor).map(|_| parent));
                links.retain(|&(id, link)| !seen.contains(&id) && named.insert((id, link)));
                for group in links.chunks(READ_AT_ONCE) {
                    let follow = |&(id, link)| self.follow(parent, id, link, reach, &look);
                    let found = try_join_all(Vec::from_iter(group.iter().map(follow))).await?;
                    for (&(id, link), found) in group.iter().zip(found) {
                        match found {
                            _ if seen.contains(&id) => {}
                            Found::Stranger => {}
                            // Nothing shows any more that this run started it.
                            Found::Erased if link == Link::Awaited => {}
                            Found::Erased if link == Link::Started => in_use.extend(above.clone()),
                            Found::Erased => {
                                seen.insert(id);
                                next.push((id, above.clone()));
                            }
                            Found::Outside(accounts) => {
                                in_use.extend(accounts);
                                survivors.push(id);
                            }
                            Found::Inside { seen: sight, accounts } => {
                                seen.insert(id);
                                set.extend(accounts.clone());
                                level.push((id, sight));
                                next.push((id, accounts));
                            }
                        }
                    }
                }
            }
            levels.extend(Some(level).filter(|it| !it.is_empty()));
            parents = next;
        }
        if levels.is_empty() {
            return Err(Error::NotFound(format!("there is no run {root}")));
        }
        let is_ours = |account: &&AccountId| account.run().is_some_and(|it| seen.contains(&it));
        let accounts = set.difference(&in_use).filter(is_ours).cloned().collect();
        Ok(Descent { levels, accounts, root, origin, survivors, noted })
    }

    /// Call it before the runs are erased, so that a later erasure of the root or its origin finds those that live on.
    pub async fn note_survivors<T>(&self, tree: &Descent<T>) -> Result<(), Error> {
        if tree.survivors.is_empty() {
            return Ok(());
        }
        if let Some(origin) = tree.origin {
            self.shared.survivors.add(origin, &[tree.root]).await?;
        }
        self.shared.survivors.add(tree.root, &tree.survivors).await
    }

    /// Call it after the runs are erased.
    pub async fn forget_survivors<T>(&self, tree: &Descent<T>) -> Result<(), Error> {
        for &run in tree.noted.iter().filter(|_| tree.survivors.is_empty()) {
            self.shared.survivors.clear(run).await?;
        }
        Ok(())
    }

    async fn links(&self, id: RunId) -> Result<Vec<(RunId, Link)>, Error> {
        let mut links = Vec::new();
        let look = |run: &Run| {
            let children = run.tasks.loaded().filter_map(|(_, task)| {
                let is_started = task.kind() == TaskKind::StartWorkflow;
                Some((
                    run.possible_child(task)?,
                    if is_started { Link::Started } else { Link::Awaited },
                ))
            });
            links.extend(children.chain(run.failure_runs().map(|id| (id, Link::Failure))));
        };
        if !self.peek(id, |it| it.is_removed).await? {
            self.go_through(id, look).await?;
        }
        links.extend(self.shared.forks.of(id).await?.into_iter().map(|id| (id, Link::Fork)));
        links
            .extend(self.shared.survivors.of(id).await?.into_iter().map(|id| (id, Link::Survivor)));
        Ok(links)
    }

    async fn follow<T>(
        &self,
        parent: RunId,
        id: RunId,
        link: Link,
        reach: Reach,
        look: &impl Fn(&Journal) -> T,
    ) -> Result<Found<T>, Error> {
        let find = |journal: &Journal| {
            let Ok(run) = self.visible(journal) else {
                return if journal.is_removed { Found::Erased } else { Found::Stranger };
            };
            let (source, counts) = match link {
                Link::Awaited => (run.start.origin.map(|it| it.run), true),
                Link::Started if run.start.is_successor => {
                    (run.start.origin.map(|it| it.run), reach.sequels)
                }
                Link::Started => (run.start.origin.map(|it| it.run), reach.started),
                Link::Failure => (Some(parent), reach.sequels),
                Link::Fork => (run.start.forked_from.map(|it| it.run), reach.forks),
                Link::Survivor if run.start.forked_from.is_some() => (Some(parent), reach.forks),
                Link::Survivor => (Some(parent), reach.started && reach.sequels),
            };
            match (source == Some(parent), counts) {
                (false, _) => Found::Stranger,
                (true, false) => Found::Outside(accounts_of(run)),
                (true, true) => Found::Inside { seen: look(journal), accounts: accounts_of(run) },
            }
        };
        self.peek(id, find).await
    }
}
