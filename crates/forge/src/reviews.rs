//! What reviewers have asked for. An approval asks for nothing, and neither does the conversation.

use serde::Deserialize;

use crate::{Error, Forge, Kind};

#[derive(Debug)]
pub struct Comment {
    /// No other comment on its pull request has it.
    pub id: String,
    pub author: String,
    pub text: String,
    /// The file and line that it is about.
    pub place: Option<String>,
    /// Whether the forge has said that its author may write.
    is_vouched_for: bool,
}

#[derive(Deserialize)]
struct Review {
    id: u64,
    user: Option<User>,
    body: Option<String>,
    state: String,
    #[serde(default)]
    official: bool,
    #[serde(default)]
    dismissed: bool,
    #[serde(default)]
    comments_count: u64,
}

#[derive(Deserialize)]
struct LineComment {
    id: u64,
    user: Option<User>,
    body: String,
    path: String,
    line: Option<u64>,
    position: Option<u64>,
    pull_request_review_id: Option<u64>,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

#[derive(Deserialize)]
struct Permission {
    permission: String,
}

impl Forge {
    pub async fn comments(&self, pull: u64) -> Result<Vec<Comment>, Error> {
        let pull = pull.to_string();
        let url = |rest: &[&str]| self.api.url(&[&["pulls", &pull], rest].concat());
        let reviews: Vec<Review> = self.api.list(url(&["reviews"]), "").await?;
        let is_void =
            |it: &Review| it.dismissed || matches!(it.state.as_str(), "PENDING" | "DISMISSED");
        let mut lines: Vec<LineComment> = Vec::new();
        if self.kind == Kind::Github {
            lines = self.api.list(url(&["comments"]), "").await?;
        }
        for review in reviews.iter().filter(|it| it.comments_count > 0 && !is_void(it)) {
            let own = url(&["reviews", &review.id.to_string(), "comments"]);
            lines.extend(self.api.get::<Vec<_>>(own).await?);
        }
        lines.retain(|line| {
            !reviews.iter().any(|it| is_void(it) && Some(it.id) == line.pull_request_review_id)
        });

        let is_official = |login: &str| {
            reviews
                .iter()
                .any(|it| it.official && it.user.as_ref().is_some_and(|user| user.login == login))
        };
        let comment = |id, user: Option<&User>, text: &str, place| {
            let author = user?.login.clone();
            let (text, is_vouched_for) = (text.trim().to_owned(), is_official(&author));
            (!text.is_empty()).then_some(Comment { id, author, text, place, is_vouched_for })
        };
        let whole =
            reviews.iter().filter(|it| !is_void(it) && it.state != "APPROVED").filter_map(|it| {
                comment(format!("review-{}", it.id), it.user.as_ref(), it.body.as_ref()?, None)
            });
        let on_lines = lines.iter().filter_map(|it| {
            // GitHub's `position` counts the lines of the diff.
            let line = if self.kind == Kind::Github { it.line } else { it.position };
            let place = line
                .filter(|it| *it > 0)
                .map_or(it.path.clone(), |line| format!("{}:{line}", it.path));
            comment(format!("comment-{}", it.id), it.user.as_ref(), &it.body, Some(place))
        });
        Ok(whole.chain(on_lines).collect())
    }

    /// `None` if the forge does not tell this token.
    pub async fn is_by_writer(&self, comment: &Comment) -> Result<Option<bool>, Error> {
        if comment.is_vouched_for {
            return Ok(Some(true));
        }
        match self.api.get(self.api.url(&["collaborators", &comment.author, "permission"])).await {
            Ok(Permission { permission }) => {
                Ok(Some(matches!(&*permission, "owner" | "admin" | "maintain" | "write")))
            }
            Err(Error::Refused { status: 403, .. }) => Ok(None),
            Err(Error::Refused { .. }) => Ok(Some(false)),
            Err(error) => Err(error),
        }
    }
}
