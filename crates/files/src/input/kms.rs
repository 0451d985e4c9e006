//! Unwraps keys through a command that the user names, or a function, which asks their key management service.
//!
//! Key material is text from a file that anyone may have written. It reaches the command as JSON on its
//! standard input, and never as an argument or through a shell.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::str::FromStr;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sealstone_crypto::{Cipher, Key, Zeroizing};
use sealstone_terminal::quote;
use serde::{Deserialize, Serialize};

const MAX_MATERIAL_BYTES: usize = 16 << 10;
/// Enough for a key in base64, with line breaks.
const MAX_ANSWER_BYTES: usize = 256;

type Ask = Box<dyn Fn(&Question) -> Result<Key> + Send + Sync>;

/// Something that unwraps keys.
pub struct Kms {
    /// What messages call it.
    name: String,
    ask: Ask,
    /// With double wrapping, one answer serves many files.
    answers: Mutex<HashMap<Question, Key>>,
}

/// The format `PKMT1`. Its address of the service is left out, since whoever wrote the file could have
/// the user's credentials sent anywhere with that.
#[derive(Deserialize)]
struct KeyMaterial {
    #[serde(rename = "masterKeyID")]
    master_key_id: String,
    #[serde(rename = "wrappedDEK")]
    wrapped_data_key: String,
    /// With double wrapping, the key that encrypts the data key, and its id.
    #[serde(rename = "wrappedKEK")]
    wrapped_key_key: Option<String>,
    #[serde(rename = "keyEncryptionKeyID")]
    key_key_id: Option<String>,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
struct Question {
    master_key_id: String,
    wrapped_key: String,
}

impl FromStr for Kms {
    type Err = &'static str;

    /// Splits `command` into words as a shell would, and does nothing else that a shell does.
    fn from_str(command: &str) -> Result<Self, Self::Err> {
        let words = shlex::split(command).filter(|words| !words.is_empty());
        let words = words.ok_or("expected a program, and any arguments")?;
        let (name, ask) = (words[0].clone(), Box::new(move |question: &_| run(&words, question)));
        Ok(Self { name, ask, answers: Mutex::default() })
    }
}

impl Kms {
    /// `unwrap` takes a wrapped key, and the id of its master key.
    pub fn of_function(unwrap: impl Fn(&str, &str) -> Result<Key> + Send + Sync + 'static) -> Self {
        let ask = move |asked: &Question| unwrap(&asked.wrapped_key, &asked.master_key_id);
        Self { name: "the KMS client".into(), ask: Box::new(ask), answers: Mutex::default() }
    }

    /// The key that the JSON `material` holds.
    pub(super) fn data_key(&self, material: &[u8]) -> Result<Key> {
        ensure!(material.len() <= MAX_MATERIAL_BYTES, "its key material is too long");
        let KeyMaterial { master_key_id, wrapped_data_key, wrapped_key_key, key_key_id } =
            serde_json::from_slice(material).context("its key material is damaged")?;
        let Some((wrapped_key, id)) = wrapped_key_key.zip(key_key_id) else {
            return self.unwrap(Question { master_key_id, wrapped_key: wrapped_data_key });
        };
        let cipher = Cipher::new(&self.unwrap(Question { master_key_id, wrapped_key })?);
        let open = || {
            let mut sealed = Zeroizing::new(BASE64_STANDARD.decode(wrapped_data_key).ok()?);
            let (nonce, rest) = sealed.split_first_chunk_mut()?;
            let (key, tag) = rest.split_last_chunk_mut()?;
            cipher.open(nonce, &BASE64_STANDARD.decode(id).ok()?, key, tag).ok()?;
            Key::new(key).ok()
        };
        open().with_context(|| format!("the key from {} does not open its key material", self.name))
    }

    fn unwrap(&self, question: Question) -> Result<Key> {
        // Held throughout, so that no question is asked twice, and a prompt for a password stands alone.
        let mut answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(key) = answers.get(&question) {
            return Ok(key.clone());
        }
        let key = (self.ask)(&question).with_context(|| {
            format!(
                "{} has not unwrapped a key under the master key {}",
                self.name,
                quote(&question.master_key_id)
            )
        })?;
        Ok(answers.entry(question).or_insert(key).clone())
    }
}

/// Asks the program that has these `words`.
fn run(words: &[String], question: &Question) -> Result<Key> {
    let mut command = Command::new(&words[0]);
    let mut child =
        command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let line = serde_json::to_string(question)? + "\n";
    // A command that does not read it shows that by its answer or its status.
    _ = child.stdin.take().expect("it is piped").write_all(line.as_bytes());
    let mut answer = Zeroizing::new(Vec::with_capacity(2 * MAX_ANSWER_BYTES));
    let read = child
        .stdout
        .take()
        .expect("it is piped")
        .take(MAX_ANSWER_BYTES as u64)
        .read_to_end(&mut answer);
    let status = child.wait()?;
    ensure!(status.success(), "it has ended with {status}");
    read?;
    let bytes = BASE64_STANDARD.decode(answer.trim_ascii()).ok().map(Zeroizing::new);
    bytes
        .and_then(|bytes| Key::new(&bytes).ok())
        .context("it must print a key of 16, 24 or 32 bytes in base64")
}
