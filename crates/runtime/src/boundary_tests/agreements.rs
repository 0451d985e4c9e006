//! Clients that do not keep to an agreement, and a host that helps them.

use std::collections::BTreeMap;

use sealstone_crypto::{Public, digest};
use sealstone_protocol::client::{ClientRequest, OwnedTable, Query, Tables};
use sealstone_protocol::log::Event;
use sealstone_protocol::policy::{
    self, AgreedTable, Approval, Bounds, Conditions, Partners, Policy, Terms,
};
use sealstone_protocol::rules::Rules;
use sealstone_protocol::sql::{ColumnInfo, Literal, Sql, TableInfo, Type};

use super::Subject;
use super::relay::{ANALYST, Host, MARKER, OWNER, public};

const SQL: &str = "SELECT count(*) FROM t WHERE length(secret) > $n";
pub(super) const DAY_MICROS: i64 = 86_400_000_000;

/// The analyst may run [`SQL`] twice, until the end of day 5.
pub(super) fn agree(policy: &mut Policy) {
    policy.rules = Rules { min_group: Some(10), ..Rules::default() };
    let info = TableInfo {
        name: "t".into(),
        rows: 0,
        columns: vec![ColumnInfo::new("secret", Ok((Type::Text, ())))],
    };
    let table =
        AgreedTable { owner: public(OWNER), shape: policy::shape(&info, &policy.rules, None) };
    let tables = BTreeMap::from([("t".into(), table)]);
    policy.partners = Partners::Agreed(Terms {
        study: "s".into(),
        digest: Public([1; 32]),
        last_day: Some(5),
        tables,
    });
    let parameters = [("n".into(), Bounds::Range([1, 9].map(Literal::Integer)))].into();
    let conditions = Conditions {
        name: "q".into(),
        analysts: [public(ANALYST)].into(),
        parameters,
        max_runs: Some(2),
    };
    let approval = Approval {
        digest: digest::hash(SQL.as_bytes()),
        excerpt: String::new(),
        conditions: Some(conditions.into()),
    };
    policy.statements = Some(vec![approval]);
}

fn run(text: &str, value: Literal, now_micros: Option<i64>) -> ClientRequest {
    let tables = vec![OwnedTable { name: "t".into(), owner: public(OWNER), party: "owner".into() }];
    ClientRequest::Query(Query {
        sql: Sql { text: text.into(), parameters: vec![("n".into(), value)], now_micros },
        tables: Tables::Agreed {
            study: "s".into(),
            digest: Public([1; 32]),
            statement: "q".into(),
            tables,
        },
    })
}

pub(super) fn usual() -> ClientRequest {
    run(SQL, Literal::Integer(3), None)
}

fn start(subject: &Subject) -> Host {
    let host = Host::start(subject);
    host.connect(0, OWNER).request(&host.grant_with(|grant| agree(&mut grant.policy))).unwrap();
    host
}

#[test]
fn only_the_agreed_text_runs_and_only_with_agreed_values() {
    for subject in Subject::all() {
        let host = start(&subject);
        let mut analyst = host.connect(1, ANALYST);
        let requests = [
            (
                run("SELECT secret FROM t WHERE 0 < $n", Literal::Integer(3), None),
                "has not approved",
            ),
            (run(SQL, Literal::Integer(10), None), "must be from 1 to 9"),
            (run(SQL, Literal::Float(2.5), None), "must be from 1 to 9"),
            (run(SQL, Literal::Text("3 OR true".into()), None), "must be from 1 to 9"),
            (run(SQL, Literal::Null, None), "must be from 1 to 9"),
            // By its id, where no bound or limit would be looked at.
            (host.query(SQL), "has been granted"),
        ];
        for (request, cause) in &requests {
            assert!(analyst.request(request).unwrap_err().contains(cause), "{cause}");
        }
        let log = host.take_log("s");
        assert_eq!(
            log.iter().filter(|event| matches!(event, Event::Refused(..))).count(),
            requests.len()
        );
        analyst.request(&usual()).unwrap();
    }
}

#[test]
fn either_clock_ends_an_agreement() {
    for subject in Subject::all() {
        let mut host = start(&subject);
        let late = 6 * DAY_MICROS;
        for (of_host, of_client, has_expired) in
            [(0, Some(late), true), (late, None, true), (late - 1, Some(late - 1), false)]
        {
            host.now_micros = of_host;
            let outcome =
                host.connect(1, ANALYST).request(&run(SQL, Literal::Integer(3), of_client));
            assert_eq!(outcome.is_err_and(|reason| reason.contains("has expired")), has_expired);
        }
    }
}

#[test]
fn neither_requests_that_wait_nor_a_grant_that_is_held_back_exceed_the_limit_on_runs() {
    for subject in Subject::all() {
        let host = start(&subject);
        let mut owner = host.connect(0, OWNER);
        owner.begin(&host.grant_with(|grant| agree(&mut grant.policy)));
        let mut analysts = [1, 2, 3].map(|connection| host.connect(connection, ANALYST));
        analysts.iter_mut().for_each(|analyst| analyst.begin(&usual()));
        assert_eq!(
            analysts.each_mut().map(|analyst| analyst.finish().is_ok()),
            [true, true, false]
        );
        owner.finish().unwrap();
        assert!(analysts[0].request(&usual()).unwrap_err().contains("limit of 2 runs"));
    }
}

#[test]
fn a_grant_must_have_the_columns_and_rules_that_its_partners_rely_on() {
    for subject in Subject::all() {
        let host = Host::start(&subject);
        let grant = host.grant_with(|grant| {
            agree(&mut grant.policy);
            grant.policy.rules.min_group = None;
        });
        assert!(
            host.connect(0, OWNER)
                .request(&grant)
                .unwrap_err()
                .contains("that its agreement declares")
        );
    }
}

/// The command never makes such a grant, but another client could.
#[test]
fn a_threshold_holds_for_any_statement_and_no_error_or_entry_quotes_a_value() {
    for subject in Subject::all() {
        let host = Host::start(&subject);
        host.connect(0, OWNER)
            .request(&host.grant_with(|grant| grant.policy.rules.min_group = Some(10)))
            .unwrap();
        let mut analyst = host.connect(1, ANALYST);
        assert!(
            analyst
                .request(&host.query("SELECT secret FROM t"))
                .unwrap_err()
                .contains("single rows")
        );
        let failure =
            analyst.request(&host.query("SELECT sum(CAST(secret AS INT)) FROM t")).unwrap_err();
        let log = host.take_log("");
        assert!(matches!(
            log[..],
            [Event::Granted(..), Event::Refused(..), Event::Started(..), Event::Failed(..)]
        ));
        assert!(!format!("{failure}{log:?}").contains(MARKER));
    }
}

#[test]
fn no_request_makes_an_entry_or_a_grant_larger_than_its_limit() {
    for subject in Subject::all() {
        let host = Host::start(&subject);
        let mut owner = host.connect(0, OWNER);
        let many =
            host.grant_with(|grant| grant.policy.rules.join_only = vec![String::new(); 5000]);
        assert!(owner.request(&many).unwrap_err().contains("than the limit of"));
        owner.request(&host.grant()).unwrap();
        let text = format!("SELECT count(*) FROM t WHERE 0 IN ({})", ["?"; 3000].join(","));
        let ClientRequest::Query(mut query) = host.query(&text) else { unreachable!() };
        query.sql.parameters =
            (1..=3000).map(|number| (number.to_string(), Literal::Float(1e-300))).collect();
        host.connect(1, ANALYST).request(&ClientRequest::Query(query)).unwrap();
        assert_eq!(host.take_log("").len(), 3);

        // The owner is no analyst, and so a stranger.
        (0..1005).for_each(|_| _ = owner.request(&host.query("SELECT 1 FROM t")).unwrap_err());
        let log = host.take_log("");
        assert!(
            log.len() == 1000
                && matches!(&log[0], Event::Refused(.., reason) if reason.contains("analysts"))
        );
    }
}
