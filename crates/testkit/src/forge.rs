//! A fake of GitHub's REST API for the repository `ann/shop`, whose branches are those of a bare
//! repository on disk. `cargo xtask interop` holds its exchanges to GitHub's published schema.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Condvar, Mutex};

use axum::Router;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::TIMEOUT;

pub const TOKEN: &str = "ghp_dummy-token-0123456789";
/// Fewer than were asked for, as any forge may give.
const PAGE_SIZE: usize = 2;

#[derive(Debug, Clone)]
pub struct Exchange {
    pub method: Method,
    pub path: String,
    pub query: HashMap<String, String>,
    pub body: Value,
    pub status: u16,
    pub answer: Value,
}

#[derive(Debug, Clone, Default)]
pub struct Pull {
    pub title: String,
    pub body: String,
    /// With its owner and a colon before it, if it is in a fork.
    pub head: String,
    pub base: String,
    pub is_draft: bool,
    pub is_closed: bool,
    /// The commit at which it was merged.
    pub merged: Option<String>,
}

/// What happens to the next request whose method and path hold some words.
#[derive(Debug, Clone, Copy)]
pub enum Fault {
    /// Until so many seconds from now.
    RateLimit(i64),
    /// It has its effect, and then the answer is an error.
    LostAnswer,
    Protected,
}

#[derive(Default)]
pub struct World {
    url: String,
    bare: PathBuf,
    /// The bare repository of `bo/shop`.
    pub fork: PathBuf,
    pub is_token_expired: bool,
    /// Whether it is only a rule of the base branch that forbids merge commits.
    pub has_linear_base: bool,
    pub pulls: Vec<Pull>,
    /// Each with its commit.
    statuses: Vec<(String, Value)>,
    runs: Vec<(String, Value, String)>,
    workflow_runs: Vec<(String, Value)>,
    reviews: Vec<Value>,
    comments: Vec<Value>,
    /// Each with its events.
    issues: Vec<(Value, Vec<Value>)>,
    pub faults: Vec<(&'static str, Fault)>,
    pub exchanges: Vec<Exchange>,
}

#[derive(Default)]
struct Shared {
    world: Mutex<World>,
    changed: Condvar,
}

pub struct FakeForge {
    shared: Arc<Shared>,
    _runtime: tokio::runtime::Runtime,
}

impl FakeForge {
    pub fn start(bare: &Path) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let shared = Arc::<Shared>::default();
        *shared.world.lock().unwrap() = World { url, bare: bare.to_owned(), ..World::default() };
        let app = Router::new().fallback(serve).with_state(Arc::clone(&shared));
        runtime.spawn(axum::serve(listener, app).into_future());
        Self { shared, _runtime: runtime }
    }

    pub fn url(&self) -> String {
        self.with(|it| it.url.clone())
    }

    /// What goes under `forges`.
    pub fn config(&self) -> Value {
        json!({ "127.0.0.1": { "kind": "github", "apiRoot": self.url(), "token": TOKEN, "pollSeconds": 1 } })
    }

    pub fn with<T>(&self, change: impl FnOnce(&mut World) -> T) -> T {
        change(&mut self.shared.world.lock().unwrap())
    }

    /// Waits until the issues have been listed twice more, so that one whole look lies between.
    #[track_caller]
    pub fn await_issues(&self) -> Vec<Exchange> {
        self.await_between(|it| it.path.ends_with("/issues") && it.query["page"] == "1")
    }

    /// Waits until a pull request has been read twice more, so that one whole look lies between. Returns
    /// that look's exchanges.
    #[track_caller]
    pub fn await_look(&self) -> Vec<Exchange> {
        self.await_between(|it| {
            it.method == Method::GET && it.path.rsplit('/').nth(1) == Some("pulls")
        })
    }

    #[track_caller]
    fn await_between(&self, is_start: impl Fn(&Exchange) -> bool) -> Vec<Exchange> {
        let world = self.shared.world.lock().unwrap();
        let known = world.exchanges.len();
        let starts = |world: &World| -> Vec<_> {
            (known..world.exchanges.len()).filter(|it| is_start(&world.exchanges[*it])).collect()
        };
        let (world, wait) = self
            .shared
            .changed
            .wait_timeout_while(world, TIMEOUT, |it| starts(it).len() < 2)
            .unwrap();
        assert!(!wait.timed_out(), "the forge is not being polled");
        let starts = starts(&world);
        world.exchanges[starts[0]..starts[1]].to_vec()
    }
}

impl World {
    /// The last commit of a branch, which may have its fork's owner before it.
    pub fn tip(&self, branch: &str) -> Option<String> {
        let (bare, branch) =
            branch.strip_prefix("bo:").map_or((&self.bare, branch), |it| (&self.fork, it));
        git(bare, &["rev-parse", "--verify", "-q", &format!("refs/heads/{branch}")])
    }

    pub fn set_status(&mut self, branch: &str, name: &str, state: &str, description: &str) {
        let status = json!({ "id": self.statuses.len() + 1, "context": name, "state": state, "description": description, "target_url": null });
        self.statuses.insert(0, (self.tip(branch).unwrap(), status));
    }

    /// A run of the one workflow, to which the jobs that are added next belong.
    pub fn add_workflow_run(&mut self, branch: &str, conclusion: &str) {
        let id = self.workflow_runs.len() + 1;
        let run = json!({
            "id": id, "name": "CI", "workflow_id": 1, "event": "pull_request", "conclusion": conclusion,
            "html_url": format!("{}/ann/shop/actions/runs/{id}", self.url), "check_suite_id": id,
        });
        self.workflow_runs.push((self.tip(branch).unwrap(), run));
    }

    /// A job of GitHub Actions that has ended.
    pub fn add_job(&mut self, branch: &str, name: &str, conclusion: &str, log: &str) {
        let output = json!({ "title": null, "summary": null, "text": null });
        let run = json!({ "id": self.runs.len() + 1, "name": name, "conclusion": conclusion, "html_url": null, "output": output, "check_suite": { "id": self.workflow_runs.len() } });
        self.runs.push((self.tip(branch).unwrap(), run, log.to_owned()));
    }

    /// Only `ann` and `cy` may write.
    pub fn add_review(&mut self, author: &str, text: &str, on_line: &str) {
        let (id, user) = (self.reviews.len() + 1, json!({ "login": author }));
        self.reviews
            .push(json!({ "id": id, "user": user, "body": text, "state": "CHANGES_REQUESTED" }));
        self.comments.push(json!({ "id": id, "user": user, "body": on_line, "path": "a", "line": 1, "pull_request_review_id": id }));
    }

    /// Returns its number.
    pub fn add_issue(&mut self, author: &str, title: &str, body: &str) -> usize {
        let number = 101 + self.issues.len();
        let issue = json!({
            "number": number, "html_url": format!("{}/ann/shop/issues/{number}", self.url), "title": title,
            "body": body, "user": { "login": author }, "labels": [],
        });
        self.issues.push((issue, Vec::new()));
        number
    }

    /// The old name still leads to the repository, and its issues show the new one.
    pub fn rename(&mut self, name: &str) {
        for (issue, _) in &mut self.issues {
            issue["html_url"] =
                json!(format!("{}/ann/{name}/issues/{}", self.url, issue["number"]));
        }
    }

    /// A label that the issue has is taken off first.
    pub fn label(&mut self, number: usize, label: &str, by: &str) {
        let ((issue, events), now) = (&mut self.issues[number - 101], jiff::Timestamp::now());
        for event in ["unlabeled", "labeled"].into_iter().skip(usize::from(events.is_empty())) {
            let (id, label) = (events.len() + 1, json!({ "name": label, "color": "ededed" }));
            events.push(json!({ "id": id, "event": event, "actor": { "login": by }, "label": label, "created_at": now }));
        }
        (issue["labels"], issue["updated_at"]) = (json!([{ "name": label }]), json!(now));
    }

    fn combined(&self, pull: &Pull) -> Option<String> {
        git(&self.bare, &["merge-tree", "--write-tree", &pull.base, &self.tip(&pull.head)?])
    }

    fn show(&self, number: usize) -> Value {
        let pull = &self.pulls[number - 1];
        let (owner, branch) = pull.head.split_once(':').unwrap_or(("ann", &pull.head));
        let commit = pull.merged.clone().or(self.tip(&pull.head)).unwrap_or_default();
        json!({
            "number": number, "html_url": format!("{}/ann/shop/pull/{number}", self.url), "draft": pull.is_draft,
            "state": if pull.is_closed { "closed" } else { "open" },
            "merged_at": pull.merged.as_ref().map(|_| "2026-01-01T00:00:00Z"),
            "head": { "ref": branch, "sha": commit, "repo": { "full_name": format!("{owner}/shop") } },
            "base": { "ref": pull.base, "sha": self.tip(&pull.base) },
        })
    }

    fn open(&mut self, body: &Value) -> (u16, Value) {
        let text = |name: &str| body[name].as_str().unwrap().to_owned();
        let (head, base) = (text("head"), text("base"));
        if self.tip(&head).is_none() || self.pulls.iter().any(|it| it.head == head && !it.is_closed)
        {
            return (422, json!({ "message": "Validation Failed" }));
        }
        let (title, is_draft) = (text("title"), body["draft"] == true);
        self.pulls.push(Pull {
            title,
            body: text("body"),
            head,
            base,
            is_draft,
            ..Pull::default()
        });
        (201, self.show(self.pulls.len()))
    }

    /// It squashes, since that leaves the least trace of the branch.
    pub fn merge(&mut self, number: usize) {
        let pull = &self.pulls[number - 1];
        let tree = self.combined(pull).unwrap();
        let commit =
            git(&self.bare, &["commit-tree", &tree, "-p", &pull.base, "-m", &pull.title]).unwrap();
        git(&self.bare, &["update-ref", &format!("refs/heads/{}", pull.base), &commit]).unwrap();
        self.pulls[number - 1] =
            Pull { merged: self.tip(&pull.head), is_closed: true, ..pull.clone() };
    }

    fn answer(
        &mut self,
        method: &str,
        path: &[&str],
        query: &HashMap<String, String>,
        body: &Value,
    ) -> (u16, Value) {
        let number = |text: &str| text.parse::<usize>().unwrap();
        match (method, path) {
            ("GET", []) => (
                200,
                json!({ "allow_merge_commit": self.has_linear_base, "allow_squash_merge": true }),
            ),
            ("GET", ["pulls"]) => {
                let is_wanted = |it: &Pull| {
                    !it.is_closed && query["head"].trim_start_matches("ann:") == it.head
                };
                (
                    200,
                    (1..=self.pulls.len())
                        .filter(|it| is_wanted(&self.pulls[it - 1]))
                        .map(|it| self.show(it))
                        .collect(),
                )
            }
            ("GET", ["issues"]) => {
                let all = self.issues.iter().rev().map(|it| it.0.clone());
                (200, all.filter(|it| it["labels"][0]["name"] == query["labels"]).collect())
            }
            ("GET", ["issues", issue, "events"]) => {
                (200, self.issues[number(issue) - 101].1.clone().into())
            }
            ("POST", ["pulls"]) => self.open(body),
            ("GET", ["pulls", pull]) => {
                let (mut shown, pull) = (self.show(number(pull)), &self.pulls[number(pull) - 1]);
                shown["mergeable"] =
                    (pull.head.contains(':') || self.combined(pull).is_some()).into();
                (200, shown)
            }
            ("PATCH", ["pulls", pull]) => {
                let edited = &mut self.pulls[number(pull) - 1];
                body["title"].as_str().unwrap().clone_into(&mut edited.title);
                edited.body = body["body"].as_str().unwrap_or(&edited.body).to_owned();
                (200, self.show(number(pull)))
            }
            ("PUT", ["pulls", pull, "merge"])
                if self.show(number(pull))["head"]["sha"] != body["sha"] =>
            {
                (409, json!({ "message": "Head branch was modified." }))
            }
            ("PUT", ["pulls", pull, "merge"]) if body["merge_method"] == "squash" => {
                self.merge(number(pull));
                (200, json!({ "merged": true }))
            }
            ("PUT", ["pulls", _, "merge"]) => {
                (405, json!({ "message": "Merge commits are not allowed." }))
            }
            ("GET", ["pulls", _, "reviews"]) => (200, self.reviews.clone().into()),
            ("GET", ["pulls", _, "comments"]) => (200, self.comments.clone().into()),
            ("GET", ["commits", commit, "statuses"]) => (
                200,
                self.statuses.iter().filter(|it| it.0 == *commit).map(|it| it.1.clone()).collect(),
            ),
            ("GET", ["commits", commit, "check-runs"]) => (
                200,
                self.runs.iter().filter(|it| it.0 == *commit).map(|it| it.1.clone()).collect(),
            ),
            ("GET", ["actions", "runs"]) => {
                let own = self.workflow_runs.iter().filter(|it| it.0 == query["head_sha"]);
                (200, own.map(|it| it.1.clone()).collect())
            }
            ("GET", ["collaborators", login, "permission"]) => (
                200,
                json!({ "permission": if ["ann", "cy"].contains(login) { "write" } else { "read" } }),
            ),
            ("GET", ["actions", "jobs", _, "logs"]) => (302, Value::Null),
            _ => panic!("GitHub has no {method} {path:?}"),
        }
    }
}

async fn serve(
    State(shared): State<Arc<Shared>>,
    Query(query): Query<HashMap<String, String>>,
    (method, uri, headers): (Method, Uri, HeaderMap),
    body: String,
) -> Response {
    let world = &mut *shared.world.lock().unwrap();
    let header = |name: &str| headers.get(name).map(|it| it.to_str().unwrap());
    if let Some(job) = uri.path().strip_prefix("/logs/") {
        assert_eq!(header("authorization"), None, "the host of the logs has got the token");
        return world.runs[job.parse::<usize>().unwrap() - 1].2.clone().into_response();
    }
    let path: Vec<_> =
        uri.path().strip_prefix("/repos/ann/shop").unwrap().split('/').skip(1).collect();
    let (body, line) =
        (serde_json::from_str(&body).unwrap_or_default(), format!("{method} {}", uri.path()));
    let fault =
        world.faults.iter().position(|it| line.contains(it.0)).map(|it| world.faults.remove(it).1);
    let mut more = HeaderMap::new();
    let mut add = |name: &'static str, value: String| more.insert(name, value.parse().unwrap());
    let (mut status, mut answer) = match fault {
        _ if world.is_token_expired
            || header("authorization") != Some(&format!("token {TOKEN}")) =>
        {
            (401, json!({ "message": "Bad credentials" }))
        }
        Some(Fault::RateLimit(seconds)) => {
            add("x-ratelimit-remaining", "0".to_owned());
            add("x-ratelimit-reset", (jiff::Timestamp::now().as_second() + seconds).to_string());
            (403, json!({ "message": "API rate limit exceeded" }))
        }
        Some(Fault::Protected) => {
            (405, json!({ "message": "At least 1 approving review is required." }))
        }
        Some(Fault::LostAnswer) => {
            (world.answer(method.as_str(), &path, &query, &body), (502, Value::Null)).1
        }
        None => world.answer(method.as_str(), &path, &query, &body),
    };
    if let Value::Array(all) = &answer {
        let page: usize = query.get("page").map_or(1, |it| it.parse().unwrap());
        if all.len() > page * PAGE_SIZE {
            add("link", format!("<{}{}?page={}>; rel=\"next\"", world.url, uri.path(), page + 1));
        }
        let items: Value =
            all.iter().skip((page - 1) * PAGE_SIZE).take(PAGE_SIZE).cloned().collect();
        answer = if line.ends_with("check-runs") {
            json!({ "total_count": all.len(), "check_runs": items })
        } else if line.ends_with("actions/runs") {
            json!({ "total_count": all.len(), "workflow_runs": items })
        } else {
            items
        };
    }
    if status == 302 {
        add("location", format!("{}/logs/{}", world.url, path[2]));
    } else if (status, &method) == (200, &Method::GET) {
        let mut hasher = DefaultHasher::new();
        answer.to_string().hash(&mut hasher);
        let etag = format!("W/\"{:x}\"", hasher.finish());
        if header("if-none-match") == Some(&etag) {
            (status, answer) = (304, Value::Null);
        }
        add("etag", etag);
    }
    let text = if answer.is_null() { String::new() } else { answer.to_string() };
    world.exchanges.push(Exchange {
        method,
        path: uri.path().to_owned(),
        query,
        body,
        status,
        answer,
    });
    shared.changed.notify_all();
    (StatusCode::from_u16(status).unwrap(), more, text).into_response()
}

/// The first line of its output. `None` if it fails.
fn git(bare: &Path, args: &[&str]) -> Option<String> {
    let mut git = Command::new("git");
    git.env_clear().env("PATH", "/usr/bin:/bin").arg("--git-dir").arg(bare);
    let output = git
        .args(["-c", "user.name=Forge", "-c", "user.email=forge@example.com"])
        .args(args)
        .output()
        .unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    output.status.success().then(|| text.lines().next().unwrap_or_default().to_owned())
}
