//! The values are those of Oozie's specification and of its own tests, but for the patterns, which
//! are Java 17's.

use super::frequency::Cron;
use super::*;
use crate::Workspace;
use crate::oozie::{Oozie, Settings};

const LA: &str = "America/Los_Angeles";

fn at(text: &str) -> Timestamp {
    time::parse(text).unwrap()
}

/// A daily coordinator in UTC with one input, whose URIs are its instances' times.
fn read(dataset: [&str; 3], instances: &str) -> Result<Coordinator, String> {
    let ([frequency, first, zone], folder) = (dataset, tempfile::tempdir().unwrap());
    let text = format!(
        "<coordinator-app xmlns='uri:oozie:coordinator:0.5' name='c' frequency='1440' \
         start='2000-01-01T00:00Z' end='2030-01-01T00:00Z' timezone='UTC'><datasets><dataset name='d' \
         frequency='${{coord:{frequency}}}' initial-instance='{first}' timezone='{zone}'>\
         <uri-template>/${{YEAR}}-${{MONTH}}-${{DAY}}T${{HOUR}}:${{MINUTE}}</uri-template></dataset>\
         </datasets><input-events><data-in name='in' dataset='d'>{instances}</data-in>\
         </input-events><action><workflow><app-path>.</app-path></workflow></action></coordinator-app>"
    );
    std::fs::write(folder.path().join("coordinator.xml"), text).unwrap();
    let oozie = Oozie::new(Workspace::new(&folder), Settings::default());
    let mut file = oozie.read_coordinators(&folder, &Properties::new()).unwrap();
    file.coordinators.pop().ok_or(file.report.to_string())
}

/// Two calls make a range. The times are given without their years.
fn instances(dataset: [&str; 3], nominal: &str, calls: &[&str]) -> String {
    let tags =
        if calls.len() == 2 { &["start-instance", "end-instance"][..] } else { &["instance"] };
    let each = tags.iter().zip(calls).map(|(tag, it)| format!("<{tag}>${{coord:{it}}}</{tag}>"));
    let action = read(dataset, &each.collect::<String>()).unwrap().action(at(nominal), at(nominal));
    action.unwrap().inputs["in"].iter().map(|uri| &uri[6..]).collect::<Vec<_>>().join(" ")
}

#[test]
fn instances_follow_their_dataset_s_clocks() {
    let range = ["current(-2)", "current(2)"];
    assert_eq!(
        instances(["days(1)", "2009-03-06T10:00Z", LA], "2009-03-08T10:45Z", &range),
        "03-10T09:00 03-09T09:00 03-08T09:00 03-07T10:00 03-06T10:00"
    );
    assert_eq!(
        instances(["days(1)", "2009-10-30T08:00Z", LA], "2009-11-01T08:00Z", &range),
        "11-03T09:00 11-02T09:00 11-01T08:00 10-31T08:00 10-30T08:00"
    );
    let ends = ["endOfDays(1)", "2009-01-01T07:01Z", LA];
    assert_eq!(instances(ends, "2009-01-01T08:01Z", &["current(0)"]), "01-01T08:00");
    let monthly = ["months(1)", "2009-01-31T00:00Z", "UTC"];
    assert_eq!(instances(monthly, "2009-04-01T00:00Z", &range[..1]), "01-31T00:00");
    assert_eq!(instances(monthly, "2009-04-01T00:00Z", &["current(-1)"]), "02-28T00:00");
}

#[test]
fn offsets_round_inwards_and_nothing_is_before_the_first_instance() {
    let dataset = ["hours(4)", "2010-01-02T00:01Z", "UTC"];
    let pick = |calls: &[&str]| instances(dataset, "2015-01-02T00:45Z", calls);
    assert_eq!(pick(&["offset(7, 'HOUR')"]), "01-02T04:01");
    assert_eq!(pick(&["offset(-2, 'HOUR')"]), "01-01T20:01");
    assert_eq!(pick(&["offset(-6, 'HOUR')", "offset(2, 'HOUR')"]), "01-02T00:01 01-01T20:01");
    let early = |nominal, calls: &[&str]| instances(dataset, nominal, calls);
    assert_eq!(
        early("2010-01-02T05:00Z", &["current(-9)", "current(0)"]),
        "01-02T04:01 01-02T00:01"
    );
    assert_eq!(early("2010-01-01T00:00Z", &["current(20)"]), "");
}

#[test]
fn a_range_can_cover_a_local_day_or_begin_at_a_fixed_time() {
    let hourly = ["hours(1)", "2009-01-01T08:00Z", LA];
    let count = |nominal, calls: &[&str]| instances(hourly, nominal, calls).split(' ').count();
    let day = ["current(0)", "current(coord:hoursInDay(0) - 1)"];
    assert_eq!((count("2009-03-08T08:00Z", &day), count("2009-11-01T08:00Z", &day)), (23, 25));
    let month = ["current(0)", "current(coord:daysInMonth(0) * 24 - 1)"];
    assert_eq!(count("2012-02-01T08:00Z", &month), 29 * 24);
    let behind = ["current(coord:tzOffset() / 60)"];
    assert_eq!(instances(hourly, "2009-06-01T12:00Z", &behind), "06-01T05:00");
    assert_eq!(instances(hourly, "2009-12-01T12:00Z", &behind), "12-01T04:00");
    assert_eq!(count("2009-01-01T10:00Z", &["absolute('2009-01-01T08:00Z')", "current(0)"]), 3);
    assert_eq!(count("2009-02-01T10:00Z", &["endOfMonths(-1)", "current(0)"]), 3);
    assert_eq!(count("2009-02-02T10:00Z", &["endOfWeeks(-1)", "current(0)"]), 27);
    let odd = read(hourly, "<instance>${coord:absolute('2009-01-01T08:30Z')}</instance>");
    assert!(odd.unwrap_err().contains("no instance at 2009-01-01T08:30Z"));
}

#[test]
fn times_are_moved_and_written_as_java_does() {
    let mut coordinator =
        read(["days(1)", "2009-01-01T00:00Z", "UTC"], "<instance>${coord:current(0)}</instance>")
            .unwrap();
    for (call, expected) in [
        ("dateOffset(coord:nominalTime(), 2, 'DAY')", "2009-09-10T23:59Z"),
        ("dateOffset('2009-03-31T24:00Z', -1, 'YEAR')", "2008-04-01T00:00Z"),
        ("dateTzOffset('2012-06-13T00:00Z', 'PST')", "2012-06-12T17:00Z"),
        ("dateTzOffset('2012-12-13T00:00Z', 'GMT+05:30')", "2012-12-13T05:30Z"),
        ("epochTime(coord:nominalTime(), 'false')", "1252454340"),
        ("epochTime(coord:nominalTime(), true)", "1252454340000"),
        ("formatTime(coord:nominalTime(), 'yyyyMMdd_HHmmss')", "20090908_235900"),
        (
            "formatTime(coord:nominalTime(), 'y M d H yy MMM EEEE u D h a')",
            "2009 9 8 23 09 Sep Tuesday 2 251 11 PM",
        ),
        ("formatTime('2009-12-27T00:00Z', \"YYYY-ww 'o''clock' k\")", "2010-01 o'clock 24"),
    ] {
        coordinator.configuration = vec![("it".into(), format!("${{coord:{call}}}"))];
        let nominal = at("2009-09-08T23:59Z");
        let moment = Moment { coordinator: &coordinator, nominal, actual: nominal };
        assert_eq!(moment.configure(&Uris::new()).unwrap()["it"], expected, "{call}");
    }
}

#[test]
fn cron_is_quartz_s_and_a_daily_one_keeps_its_local_time() {
    for (cron, zone, start, expected) in [
        ("0/25 9 * * 1", "UTC", "2013-07-18T00:00Z", "07-21T09:00 07-21T09:25 07-21T09:50"),
        ("0 0 ? * 2-3,SAT", "UTC", "2013-07-18T00:00Z", "07-20T00:00 07-22T00:00 07-23T00:00"),
        ("0 0 ? * 6L", "UTC", "2013-07-18T00:00Z", "07-26T00:00 08-30T00:00 09-27T00:00"),
        ("0 0 ? * 6#3", "UTC", "2013-07-18T00:00Z", "07-19T00:00 08-16T00:00 09-20T00:00"),
        ("0 0 LW * *", "UTC", "2013-07-18T00:00Z", "07-31T00:00 08-30T00:00 09-30T00:00"),
        ("0 0 L-3 * ?", "UTC", "2013-07-18T00:00Z", "07-28T00:00 08-28T00:00 09-27T00:00"),
        ("0 0 19 * 1", "UTC", "2013-07-18T00:00Z", "07-19T00:00 07-21T00:00 07-28T00:00"),
        ("10 23 * * *", LA, "2016-03-11T23:10Z", "03-11T23:10 03-12T23:10 03-13T22:10"),
        ("0 9-11 * * *", LA, "2016-03-13T00:00Z", "03-13T09:00 03-13T10:00 03-13T11:00"),
    ] {
        let frequency =
            Frequency::Cron(Cron::new(cron, at(start), zone.parse().unwrap()).unwrap().into());
        let times: Vec<_> = frequency.between(at(start), Timestamp::MAX).take(3).collect();
        let spelt: Vec<_> = times.iter().map(|it| time::spell(*it)[5..16].to_owned()).collect();
        assert_eq!(spelt.join(" "), expected, "{cron}");
        assert_eq!(
            (frequency.number_of(times[2]), frequency.time_of(3)),
            (Some(3), Some(times[2])),
            "{cron}"
        );
        assert_eq!(
            frequency.time_of(2000).and_then(|it| frequency.number_of(it)),
            Some(2000),
            "{cron}"
        );
    }
    assert!(
        Cron::new("0 0 ? * 0", Timestamp::EPOCH, Zone::utc()).unwrap_err().contains("1 for Sunday")
    );
}
