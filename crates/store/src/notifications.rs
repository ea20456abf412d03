//! The devices that take notifications, and what each has been told.

use std::collections::HashSet;

use drover_domain::{ApprovalId, DeviceName, RunId};
use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use crate::sqlite::cached::Cached;
use crate::sqlite::columns::{Json, Millis, Parsed, now};
use crate::{Error, Store};

/// What a notification is about.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NotificationSubject {
    Request(ApprovalId),
    Turn(RunId),
}

pub struct Subscriber {
    pub device: DeviceName,
    /// The subscription's JSON.
    pub subscription: String,
    pub since: Timestamp,
    pub told: HashSet<NotificationSubject>,
}

impl Store {
    /// Sets a device's subscription, or with `None`, ends it.
    pub async fn set_subscription(
        &self,
        device: &DeviceName,
        subscription: Option<String>,
    ) -> Result<(), Error> {
        let device = device.to_string();
        self.write(move |db| {
            let sql = "DELETE FROM push_subscriptions WHERE device = ? AND subscription IS NOT ?";
            db.execute_cached(sql, params![device, subscription])?;
            let sql =
                "INSERT OR IGNORE INTO push_subscriptions SELECT ?1, ?2, ?3 WHERE ?2 IS NOT NULL";
            db.execute_cached(sql, params![device, subscription, now()]).map(drop)
        })
        .await
    }

    pub async fn subscribers(&self) -> Result<Vec<Subscriber>, Error> {
        self.read(|db| {
            db.prepare_cached(
                "SELECT device, subscription, created_at,
                     (SELECT json_group_array(json(subject)) FROM notifications WHERE device = own.device)
                 FROM push_subscriptions AS own",
            )?
            .query_map([], |row| {
                let (Parsed(device), subscription, Millis(since), Json(told)) = row.try_into()?;
                Ok(Subscriber { device, subscription, since, told })
            })?
            .collect()
        })
        .await
    }

    /// Records that a device has been told of something. Turns that it was told of before `horizon` are forgotten.
    pub async fn mark_notified(
        &self,
        device: &DeviceName,
        subject: &NotificationSubject,
        horizon: Timestamp,
    ) -> Result<(), Error> {
        let (device, subject) = (device.to_string(), Json(subject.clone()));
        self.write_unsynced(move |db| {
            let sql = "DELETE FROM notifications WHERE at < ? AND subject ->> 'turn' IS NOT NULL";
            db.execute_cached(sql, [horizon.as_millisecond()])?;
            db.execute_cached(
                "INSERT OR IGNORE INTO notifications SELECT device, ?2, ?3 FROM push_subscriptions WHERE device = ?1",
                params![device, subject, now()],
            )
            .map(drop)
        })
        .await
    }

    pub async fn forget_notified(
        &self,
        device: &DeviceName,
        subject: &NotificationSubject,
    ) -> Result<(), Error> {
        let (device, subject) = (device.to_string(), Json(subject.clone()));
        let sql = "DELETE FROM notifications WHERE device = ? AND subject = ?";
        self.write_unsynced(move |db| db.execute_cached(sql, params![device, subject]).map(drop))
            .await
    }
}
