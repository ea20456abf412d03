/// Why a delivery is not even tried.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Undeliverable {
    NoChannel,
    UnknownChannel,
    NoTarget,
    InvalidTarget,
}

impl Undeliverable {
    pub const ALL: [Self; 4] =
        [Self::NoChannel, Self::UnknownChannel, Self::NoTarget, Self::InvalidTarget];

    pub fn reason(self) -> &'static str {
        match self {
            Self::NoChannel => "channel_resolved_to_internal",
            Self::UnknownChannel => "unknown_channel",
            Self::NoTarget => "no_delivery_target",
            Self::InvalidTarget => "invalid_delivery_target",
        }
    }

    pub fn advice(self) -> &'static str {
        match self {
            Self::NoChannel => "Name a chat platform with --channel.",
            Self::UnknownChannel => {
                "That channel or account is not set up; `drover channels status` lists those that are."
            }
            Self::NoTarget => "Name the chat to send to.",
            Self::InvalidTarget => "A target is a chat's id, user:<id>, or <chat>:topic:<id>.",
        }
    }
}
