"""The `export` command for an audience: the customers to remind, or those who have gone quiet."""

import sys
from collections.abc import Iterator
from datetime import datetime, time, timedelta, tzinfo
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from buyagain.bundle.registry import ModelRegistry
from buyagain.chunks import in_chunks
from buyagain.clock import to_datetime, to_engine_time
from buyagain.errors import InputError
from buyagain.files import replacing
from buyagain.inference.audiences import Audience, Member
from buyagain.inference.catalogue import Catalogue
from buyagain.inference.due import due_model_of
from buyagain.inference.predictor import Predictor
from buyagain.inference.silence import read_silence
from buyagain.limits import MAX_BATCH
from buyagain.schemas import AudienceQuery, describe_validation_error
from buyagain.settings import Settings
from buyagain.store import reminders
from buyagain.store.database import Database
from buyagain.store.experiments import running_experiment
from buyagain.store.opening import open_database
from buyagain_cli.output import csv_files, notices
from buyagain_cli.output.words import counted
from buyagain_training.audiences.contacts import Contacts, read_contacts
from buyagain_training.audiences.tables import audience_table
from buyagain_training.runtime.collector import collector_paused
from buyagain_training.runtime.progress import note, step

DEFAULT_PAUSE_DAYS = 28


class Delivery(NamedTuple):
    """The options that say where a list goes, and what is remembered of it."""

    out: Path
    as_parquet: bool
    contacts: Path | None
    pause_days: int | None
    dry_run: bool


class _Schedule(NamedTuple):
    at: int
    offset: int
    # The lists of these periods pause this one: those before its day, and those that were made ahead for later days.
    periods: list[tuple[int, int]]


def export_audience(settings: Settings, delivery: Delivery, **options: object) -> None:
    """`options` are fields of `AudienceQuery`. None stands for the default."""
    try:
        query = AudienceQuery.model_validate({name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        raise InputError(f"--{describe_validation_error(error.errors())}") from None
    if delivery.contacts and delivery.contacts.resolve() == delivery.out.resolve():
        raise InputError(f"{delivery.out} is the file of contacts. Give the list another name.")
    pause_days = DEFAULT_PAUSE_DAYS if delivery.pause_days is None else delivery.pause_days

    with open_database(settings.database_url) as database:
        bundle = ModelRegistry(settings.models_dir).load_active()
        due_model_of(bundle)
        with replacing(delivery.out) as file, collector_paused():
            contacts = _read_contacts(delivery.contacts, database) if delivery.contacts else None
            schedule = _schedule(database, query, pause_days)
            predictor = Predictor(bundle, Catalogue(), None, read_silence(database))
            experiment = running_experiment(database)
            audience = Audience(predictor, query, schedule.at, schedule.offset, experiment)
            members = audience.best(_candidates(database, predictor, audience, query, schedule, contacts))
            table = audience_table(members, query.limit, predictor.version, has_groups=experiment is not None)
            if contacts:
                table = contacts.joined_to(table)
            if delivery.as_parquet:
                table.write_parquet(file)
            else:
                csv_files.write_frames([table], file, plain_numbers=True)
        # Only now is the file whole. Had the run failed, the next one would have to list the same customers.
        if not delivery.dry_run:
            listed = {member.customer_id: member.product_ids for member in members}
            reminders.record_listed(database, query.audience, schedule.at, listed)
        stale_data_end = None if query.at else notices.stale_data_end(database)

    print(f"Wrote {counted(len(members), f'{query.audience} customer')} to {delivery.out}.", file=sys.stderr)
    if (wanted := predictor.catalogue.matching(query)) is not None and not wanted.any():
        note("No product matches --category and --only. Check their spelling.")
    if audience.paused:
        note(f"The pause of {counted(pause_days, 'day')} left out {counted(audience.paused, 'customer')}.")
    if experiment:
        note(notices.experiment_notice(experiment))
    if delivery.dry_run:
        note("This was a dry run, so no pause starts.")
    if stale_data_end:
        note(notices.stale_data_notice(stale_data_end))


def _read_contacts(path: Path, database: Database) -> Contacts:
    contacts = read_contacts(path, database)
    found = counted(len(contacts.rows) + contacts.refused, "customer")
    note(f"{path} has {found} of the shop, by {' or '.join(map(repr, contacts.id_columns))}.")
    if contacts.consent_columns or contacts.refused:
        columns = f", by {' and '.join(map(repr, contacts.consent_columns))}" if contacts.consent_columns else ""
        note(f"{contacts.refused:,} of them may not be written to{columns}.")
    else:
        note("It has no column of consent, so all of them count as subscribed.")
    return contacts


def _schedule(database: Database, query: AudienceQuery, pause_days: int) -> _Schedule:
    """A rerun without `--at` predicts for the time of that day's first run, and so gives the same list."""
    zone = database.shop().zone
    at, offset = to_engine_time(query.at, zone)
    local = to_datetime(at, offset)
    day_start = _start_of_day(local, 0, zone)
    if query.at is None and (first := reminders.first_listed_at(database, query.audience, day_start, at)) is not None:
        at, offset = to_engine_time(to_datetime(first), zone)
        note(f"This list is as of {to_datetime(at, offset):%H:%M}, like today's first. Give --at for another time.")
    before = _start_of_day(local, 1 - pause_days, zone), day_start
    after = _start_of_day(local, 1, zone), _start_of_day(local, pause_days, zone)
    return _Schedule(at, offset, [before, after])


def _start_of_day(local: datetime, days_later: int, zone: tzinfo | None) -> int:
    midnight = datetime.combine(local.date() + timedelta(days_later), time(), zone or local.tzinfo)
    return to_engine_time(midnight, zone)[0]


def _candidates(
    database: Database,
    predictor: Predictor,
    audience: Audience,
    query: AudienceQuery,
    schedule: _Schedule,
    contacts: Contacts | None,
) -> Iterator[Member | None]:
    chunks = in_chunks(contacts.customer_ids(), MAX_BATCH) if contacts else database.customers_in_chunks(MAX_BATCH)
    catalogue_version = -1
    with step("Predicting", len(contacts.rows) if contacts else database.customer_count()) as advance:
        for customer_ids in chunks:
            histories = database.histories(customer_ids)
            # Orders may still be arriving, so read the catalogue after the histories. It then has all their products.
            shop = database.shop()
            predictor.apply_changes(shop.zone, database.products(catalogue_version))
            catalogue_version = shop.catalogue_version
            listed = reminders.listed_in(database, query.audience, customer_ids, schedule.periods)
            yield from map(audience.member, customer_ids, histories, map(listed.get, customer_ids))
            advance(len(customer_ids))
