pub mod agent;
pub mod approvals;
pub mod config;
pub mod gateway;
pub mod sessions;
