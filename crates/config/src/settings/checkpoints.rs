use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;

const DEFAULT_MEGABYTES: NonZeroU32 = NonZeroU32::new(4096).unwrap();

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Checkpoints {
    /// How many MiB the checkpoints of all folders may take. Past that, the oldest are deleted. The
    /// default is 4096.
    max_megabytes: NonZeroU32,
}

impl Default for Checkpoints {
    fn default() -> Self {
        Self { max_megabytes: DEFAULT_MEGABYTES }
    }
}

impl Checkpoints {
    pub fn max_bytes(&self) -> u64 {
        u64::from(self.max_megabytes.get()) << 20
    }
}
