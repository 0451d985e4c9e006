//! A host that is both lead and worker of a run, and holds up its steps or lies about its packets.

use sealstone_protocol::Span;
use sealstone_protocol::client::ClientRequest;
use sealstone_protocol::cluster::{Role, Schedule, Ticket};

use super::Subject;
use super::agreements::{DAY_MICROS, agree, usual};
use super::relay::{ANALYST, Host, OWNER};

/// A host, and the ticket of a run of one task.
fn start(subject: &Subject) -> (Host, Ticket) {
    let host = Host::start(subject);
    let grant = host.grant_with(|grant| {
        agree(&mut grant.policy);
        grant.policy.role = Role::Lead { small_rows: 10 };
    });
    host.connect(0, OWNER).request(&grant).unwrap();
    let ClientRequest::Query(query) = usual() else { unreachable!() };
    let schedule = host.connect(1, ANALYST).request(&ClientRequest::Distribute(query, 1)).unwrap();
    let Schedule { ticket, stages } = postcard::from_bytes(&schedule).unwrap();
    assert_eq!(stages.len(), 2);
    (host, ticket)
}

fn run_task(host: &Host, ticket: &Ticket) -> Result<Vec<Vec<u8>>, String> {
    let mut executor = host.connect(2, &[7; 32]);
    executor.request(&ClientRequest::Task { ticket: ticket.clone(), stage: 0, task: 0 })?;
    Ok(executor.packets)
}

fn collect(host: &Host, ticket: &Ticket, packets: Vec<Span>) -> Result<Vec<u8>, String> {
    let mut analyst = host.connect(1, ANALYST);
    analyst.offered = packets;
    analyst.request(&ClientRequest::Collect(ticket.run))
}

fn spans(packets: &[Vec<u8>]) -> Vec<Span> {
    packets.iter().map(|packet| Span::of(packet)).collect()
}

#[test]
fn a_run_that_has_begun_ends_with_its_agreement() {
    for (now_micros, has_expired) in [(6 * DAY_MICROS - 1, false), (6 * DAY_MICROS, true)] {
        for subject in Subject::all() {
            let (mut host, ticket) = start(&subject);
            let packets = run_task(&host, &ticket).unwrap();
            host.now_micros = now_micros;
            let task = run_task(&host, &ticket);
            for refusal in [task.err(), collect(&host, &ticket, spans(&packets)).err()] {
                let is_for_expiry = refusal.map(|why| why.contains("has expired"));
                assert_eq!(is_for_expiry, has_expired.then_some(true));
            }
        }
    }
}

#[test]
fn a_packet_cannot_lie_within_the_enclave_or_have_another_length() {
    let lies: [fn(Span, u64) -> Span; 4] = [
        |span, inside| Span { address: inside, ..span },
        |span, _| Span { bytes: span.bytes - 1, ..span },
        |span, _| Span { bytes: 0, ..span },
        |span, _| Span { bytes: u64::MAX, ..span },
    ];
    for lie in lies {
        for subject in Subject::all() {
            let (host, ticket) = start(&subject);
            let packets = run_task(&host, &ticket).unwrap();
            let offered = spans(&packets).into_iter().map(|span| lie(span, subject.inside));
            let refusal = collect(&host, &ticket, offered.collect()).unwrap_err();
            assert!(refusal.contains("dropped, repeated, altered"), "{refusal}");
        }
    }
}
