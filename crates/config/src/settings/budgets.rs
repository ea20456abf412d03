use drover_domain::Usd;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Budgets {
    /// How many dollars all turns of one day may cost before the work pauses and asks. There is no
    /// limit unless this is set.
    pub daily_usd: Option<Usd>,
    /// The same for one message, with the fixes, tasks and resumed turns that follow from it.
    pub per_run_usd: Option<Usd>,
    /// How many percent of a subscription's window jobs leave to you. The default is 20.
    pub reserve_percent: Percent,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "u8")]
pub struct Percent(pub u8);

impl Default for Percent {
    fn default() -> Self {
        Self(20)
    }
}

impl TryFrom<u8> for Percent {
    type Error = &'static str;

    fn try_from(number: u8) -> Result<Self, Self::Error> {
        (number < 100).then_some(Self(number)).ok_or("expected a whole number from 0 to 99")
    }
}

impl Budgets {
    pub fn limit_money(&self) -> bool {
        self.daily_usd.or(self.per_run_usd).is_some()
    }
}
