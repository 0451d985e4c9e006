//! The enclave's end of one connection to a server of tables. `None` ends it.

use alloc::string::String;
use alloc::vec::Vec;

use sealstone_crypto::channel::{self, Channel};
use sealstone_protocol::client::{ClientRequest, PADDED_REPLY_BYTES, Reply};
use sealstone_protocol::relay::Relayed;
use sealstone_protocol::sql::Keys;

use super::grants::Granted;
use crate::acceptor;
use crate::mailbox::Mailbox;
use crate::result_encoder::PART_BYTES;

/// The kind of a reply, and the length of its contents.
const REPLY_HEAD_BYTES: usize = 4;
const _: () = assert!(
    (PART_BYTES + REPLY_HEAD_BYTES).next_multiple_of(PADDED_REPLY_BYTES)
        <= channel::MAX_PAYLOAD_BYTES
);

/// What a request has come to. An error is the reason that the client is given.
pub(super) type Outcome = Result<(), String>;

pub(super) struct Client {
    pub(super) channel: Channel,
    /// The request for which the host has been asked for files.
    pub(super) pending: Option<ClientRequest>,
    /// The keys that have come ahead of its next grant.
    pub(super) early_keys: Vec<Keys>,
    /// Whether its owner's grants have changed since it connected. A host could otherwise hold back
    /// a grant until after a revocation.
    pub(super) is_outdated: bool,
}

impl Client {
    pub(super) fn send_policies(&mut self, encoded: &[u8], mailbox: &Mailbox<'_>) -> Option<()> {
        encoded.chunks(PART_BYTES).try_for_each(|part| self.send(&Reply::Policies(part), mailbox))
    }

    /// Tells an owner how far the log of a grant goes.
    pub(super) fn send_mark(&mut self, granted: &Granted, mailbox: &Mailbox<'_>) -> Option<()> {
        let mark = Reply::Logged(granted.policy.study(), granted.account.log.mark());
        if granted.is_logged() { self.send(&mark, mailbox) } else { Some(()) }
    }

    pub(super) fn conclude(&mut self, outcome: Outcome, mailbox: &Mailbox<'_>) -> Option<Relayed> {
        let reply = match &outcome {
            Ok(()) => Reply::Done,
            Err(reason) => Reply::Refused(
                &reason[..reason.floor_char_boundary(PADDED_REPLY_BYTES - REPLY_HEAD_BYTES)],
            ),
        };
        self.send(&reply, mailbox).map(|()| Relayed::Open)
    }

    pub(super) fn send(&mut self, reply: &Reply<'_>, mailbox: &Mailbox<'_>) -> Option<()> {
        mailbox.post_bytes(&acceptor::seal_padded(&mut self.channel, reply)?).ok()
    }
}
