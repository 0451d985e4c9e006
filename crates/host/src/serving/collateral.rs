//! Collateral: Intel's signed statements on which platforms are sound, as dcap-qvl has them in JSON.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use dcap_qvl::QuoteCollateralV3;
use dcap_qvl::intel::{quote_ca, quote_fmspc};
use dcap_qvl::quote::Quote;
use serde_json::Value;
use ureq::Agent;
use ureq::tls::TlsConfig;

/// Intel's Provisioning Certification Service.
pub(crate) const INTEL_SERVICE: &str = "https://api.trustedservices.intel.com";
/// That lacks the root's list of revocations, which a caching service has beside the rest.
const INTEL_ROOT_CRL: &str = "https://certificates.trustedservices.intel.com/IntelSGXRootCA.der";
const API: &str = "/sgx/certification/v4";

const MAX_BYTES: u64 = 8 << 20;
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) fn read(path: &Path) -> Result<QuoteCollateralV3> {
    parse(&read_json(path)?).with_context(|| format!("cannot read {}", path.display()))
}

pub(super) fn read_json(path: &Path) -> Result<Vec<u8>> {
    let read = || {
        let mut json = Vec::new();
        File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut json)?;
        ensure!(json.len() as u64 <= MAX_BYTES, "it is too long to be collateral");
        Ok(json)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub(crate) fn parse(json: &[u8]) -> Result<QuoteCollateralV3> {
    serde_json::from_slice(json)
        .context("it is not collateral, as `sealstone collateral` writes it")
}

/// Gets the collateral of `quote` from `service`, which is Intel's or a cache of it (a PCCS).
pub(crate) fn fetch(service: &str, quote: &[u8]) -> Result<QuoteCollateralV3> {
    let quote = Quote::parse(quote).ok().filter(|quote| quote.header.is_sgx());
    let quote = quote.context("this is not the quote of an SGX enclave")?;
    let platform = base16ct::upper::encode_string(&quote_fmspc(&quote)?);
    let issuer = quote_ca(&quote)?.as_id_str();

    let agent = agent();
    let service = service.trim_end_matches('/').trim_end_matches(API);
    let get = |path: &str| Document::get(&agent, format!("{service}{API}/{path}"));

    let crl = get(&format!("pckcrl?ca={issuer}&encoding=der"))?;
    let levels = get(&format!("tcb?fmspc={platform}"))?;
    let identity = get("qe/identity")?;
    let root_ca_crl = match service {
        INTEL_SERVICE => Document::get(&agent, INTEL_ROOT_CRL.into())?.body,
        _ => get("rootcacrl").and_then(|crl| crl.hex(&crl.body))?,
    };
    let (tcb_info, tcb_info_signature) = levels.signed("tcbInfo")?;
    let (qe_identity, qe_identity_signature) = identity.signed("enclaveIdentity")?;
    Ok(QuoteCollateralV3 {
        pck_crl_issuer_chain: crl.issuer_chain()?,
        root_ca_crl,
        pck_crl: crl.body,
        tcb_info_issuer_chain: levels.issuer_chain()?,
        tcb_info,
        tcb_info_signature,
        qe_identity_issuer_chain: identity.issuer_chain()?,
        qe_identity,
        qe_identity_signature,
        pck_certificate_chain: None,
    })
}

fn agent() -> Agent {
    #[expect(
        deprecated,
        reason = "what is fetched is public and signed, and dcap-qvl builds ring already"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider.into()).build();
    Agent::config_builder().tls_config(tls).timeout_global(Some(PATIENCE)).build().into()
}

/// One answer of the service.
struct Document {
    url: String,
    body: Vec<u8>,
    /// The header with the certificates of its signer, whose name differs from one document to the next.
    issuer_chain: Option<Vec<u8>>,
}

impl Document {
    fn get(agent: &Agent, url: String) -> Result<Self> {
        let cannot = || format!("cannot get {url}");
        let mut response = agent.get(&url).call().with_context(cannot)?;
        let header =
            response.headers().iter().find(|(name, _)| name.as_str().ends_with("-issuer-chain"));
        let issuer_chain =
            header.map(|(_, value)| urlencoding::decode_binary(value.as_bytes()).into());
        let body = response
            .body_mut()
            .with_config()
            .limit(MAX_BYTES)
            .read_to_vec()
            .with_context(cannot)?;
        Ok(Self { url, body, issuer_chain })
    }

    fn malformed(&self) -> anyhow::Error {
        anyhow!("{} has not answered as version 4 of Intel's service does", self.url)
    }

    fn issuer_chain(&self) -> Result<String> {
        let chain = self.issuer_chain.clone().and_then(|chain| String::from_utf8(chain).ok());
        chain.ok_or_else(|| self.malformed())
    }

    fn hex(&self, digits: &[u8]) -> Result<Vec<u8>> {
        base16ct::mixed::decode_vec(digits.trim_ascii()).map_err(|_| self.malformed())
    }

    /// The text of a member of its JSON, and the signature on that.
    fn signed(&self, member: &str) -> Result<(String, Vec<u8>)> {
        let json: Value = serde_json::from_slice(&self.body).map_err(|_| self.malformed())?;
        let parts = json.get(member).zip(json["signature"].as_str());
        let (signed, signature) = parts.ok_or_else(|| self.malformed())?;
        Ok((signed.to_string(), self.hex(signature.as_bytes())?))
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::thread;

    use base16ct::lower::encode_string as hex;

    use super::super::sample::{self, WHEN_VALID};
    use super::super::verify_quote;
    use super::*;

    /// A caching service on loopback that has the sample's collateral. Returns its address.
    fn mock_service() -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let all = sample::collateral();
        let signed = |member, text, signature| {
            format!(r#"{{"{member}":{text},"signature":"{}"}}"#, hex(signature))
        };
        let documents = [
            (
                "pckcrl?ca=processor&encoding=der",
                "SGX-PCK-CRL",
                all.pck_crl_issuer_chain,
                all.pck_crl,
            ),
            (
                "tcb?fmspc=00A067110000",
                "TCB-Info",
                all.tcb_info_issuer_chain,
                signed("tcbInfo", all.tcb_info, &all.tcb_info_signature).into(),
            ),
            (
                "qe/identity",
                "SGX-Enclave-Identity",
                all.qe_identity_issuer_chain,
                signed("enclaveIdentity", all.qe_identity, &all.qe_identity_signature).into(),
            ),
            ("rootcacrl", "No", String::new(), hex(&all.root_ca_crl).into()),
        ];
        thread::spawn(move || {
            for mut stream in listener.incoming().map(Result::unwrap) {
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
                let found = documents
                    .iter()
                    .find(|one| request[0] == format!("GET {API}/{} HTTP/1.1", one.0));
                let Some((_, name, chain, body)) = found else {
                    stream.write_all(b"HTTP/1.0 404 Not Found\r\n\r\n").unwrap();
                    continue;
                };
                let chain = urlencoding::encode(chain);
                write!(stream, "HTTP/1.0 200 OK\r\n{name}-Issuer-Chain: {chain}\r\n\r\n").unwrap();
                stream.write_all(body).unwrap();
            }
        });
        address
    }

    #[test]
    fn what_is_fetched_verifies_the_quote() {
        let service = mock_service();
        let quote = sample::quote();
        for url in [service.clone(), format!("{service}{API}/")] {
            let fetched = fetch(&url, &quote).unwrap();
            let read_back = parse(&serde_json::to_vec(&fetched).unwrap()).unwrap();
            verify_quote(&quote, &read_back, WHEN_VALID).unwrap();
        }
        let error = fetch(&format!("{service}/elsewhere"), &quote).unwrap_err();
        assert!(format!("{error:#}").contains("404"), "{error:#}");
        assert!(fetch(&service, b"text").unwrap_err().to_string().contains("not the quote"));
    }
}
