//! Commits, and the tokens that name them.
//!
//! A commit overwrites nothing that the one before needs, so there is no log, and nothing to recover.

use bytemuck::{Pod, Zeroable};
use sealstone_crypto::{Key, Public};
use sealstone_protocol::store::OpeningName;

use super::header::{GrantName, Root, Tree};
use super::sealed_store::Area;
use super::{Options, Pages, Segment};
use crate::{Cold, Error, Result, Token};

/// The lineage has one of these for each opening that has committed, in order. One opening's commits
/// cannot fork, so its name and a commit's number identify a state.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Reign {
    first_commit: [u8; 8],
    opening: OpeningName,
}

const REIGN_BYTES: u64 = size_of::<Reign>() as u64;

/// A file is compacted when it has half as many slots again as it uses, and this many more.
const SLACK_SLOTS: u64 = 256;

impl<C: Cold> Pages<C> {
    /// Commits an empty store, over whatever the first of `stores` held. The second is for temporary
    /// segments. **`random` must never be used again**, here or for [`open`](Self::open).
    pub fn create(stores: [C; 2], key: &Key, random: &[u8; 32], options: Options) -> Result<Self> {
        let mut pages = Self::new(stores, key, random, options)?;
        (pages.root.creator, pages.has_changes) = (pages.sealed.sealer.opening, true);
        pages.commit().map(|_| pages)
    }

    /// Opens the last commit of the first of `stores`. The arguments are as for [`create`](Self::create).
    pub fn open(stores: [C; 2], key: &Key, random: &[u8; 32], options: Options) -> Result<Self> {
        let mut pages = Self::new(stores, key, random, options)?;
        (pages.root, pages.was_repaired) = Root::read(&mut pages.sealed)?;
        for (index, Tree { bytes, seal }) in pages.root.trees.into_iter().enumerate() {
            pages.grow(Segment(index), u64::from_le_bytes(bytes))?;
            pages.maps[index].load(seal, &mut pages.sealed)?;
        }
        pages.sealed.slots(Area::Durable).commit();
        pages.data_version = pages.root.data_version;
        Ok(pages)
    }

    /// Whether one copy of the header was torn or altered, and has been restored from the other.
    pub fn was_repaired(&self) -> bool {
        self.was_repaired
    }

    /// Tells this store from all others, for life.
    pub fn digest(&self) -> Public {
        self.root.digest()
    }

    /// The version of what the data holds, which is the caller's to define. A new store has 0.
    pub fn data_version(&self) -> u8 {
        self.data_version
    }

    /// Changes that, as part of the next commit.
    pub fn set_data_version(&mut self, version: u8) {
        self.data_version = version;
    }

    /// The one sealed grant that may open the last commit.
    pub fn grant(&self) -> GrantName {
        self.root.grant
    }

    /// Makes that `grant`, for this opening's commits too. Those of any other opening name none.
    ///
    /// If the last commit names another, this makes one that has the same data. Changes that have not
    /// been committed stay so, which is why it need not wait for a transaction.
    pub fn record_grant(&mut self, grant: GrantName) -> Result<()> {
        self.grant = grant;
        if self.root.grant == grant {
            return Ok(());
        }
        let has_changes = self.has_changes;
        self.begin_reign()?;
        self.has_changes = has_changes;
        // The new slots of the lineage count as committed only after the next whole commit. Nothing
        // writes to them until then, since an opening extends the lineage once.
        self.guard(|pages| {
            let lineage = Segment::LINEAGE.0;
            for page in 0..pages.maps[lineage].pages() {
                if let frame @ 1.. = pages.maps[lineage].entry(page).frame {
                    pages.clean(frame)?;
                }
            }
            let root = pages.save_trees(lineage)?;
            root.write(&mut pages.sealed).map(|()| pages.root = root)
        })
    }

    /// Names the last commit.
    pub fn token(&self) -> Token {
        Token { commit: self.root.commit(), opening: self.root.committer }
    }

    /// Fails unless the last commit is that of `token`, or descends from it.
    pub fn check(&mut self, token: Token) -> Result<()> {
        if token.commit > self.root.commit() {
            return Err(Error::RolledBack { found: self.root.commit(), expected: token.commit });
        }
        let (mut low, mut high, mut maker) = (0, self.len(Segment::LINEAGE) / REIGN_BYTES, None);
        while low < high {
            let (middle, mut reign) = (low.midpoint(high), Reign::zeroed());
            self.read(Segment::LINEAGE, middle * REIGN_BYTES, bytemuck::bytes_of_mut(&mut reign))?;
            if u64::from_le_bytes(reign.first_commit) <= token.commit {
                (low, maker) = (middle + 1, Some(reign.opening));
            } else {
                high = middle;
            }
        }
        if maker == Some(token.opening) { Ok(()) } else { Err(Error::Forked) }
    }

    /// Makes all changes to [`Segment::DATA`] durable, or after a crash or an error, all or none.
    pub fn commit(&mut self) -> Result<Token> {
        if self.has_changes {
            self.begin_reign()?;
        }
        self.guard(|pages| {
            if core::mem::take(&mut pages.has_changes) {
                pages.warm.take_unsaved().into_iter().try_for_each(|index| pages.clean(index))?;
                pages.save(false)?;
                pages.compact()?;
            }
            Ok(pages.token())
        })
    }

    /// Adds this opening to the lineage, unless it has committed before.
    fn begin_reign(&mut self) -> Result<()> {
        if self.root.committer == self.sealed.sealer.opening {
            return Ok(());
        }
        let first_commit = (self.root.commit() + 1).to_le_bytes();
        let reign = Reign { first_commit, opening: self.sealed.sealer.opening };
        self.write(Segment::LINEAGE, self.len(Segment::LINEAGE), bytemuck::bytes_of(&reign))
    }

    /// Saves the trees from the `first` on, and returns the root of a next commit that has them.
    fn save_trees(&mut self, first: usize) -> Result<Root> {
        let mut root = Root {
            committer: self.sealed.sealer.opening,
            commit: (self.root.commit() + 1).to_le_bytes(),
            grant: self.grant,
            ..self.root
        };
        for (tree, map) in root.trees.iter_mut().zip(&mut self.maps).skip(first) {
            *tree = Tree { bytes: map.bytes.to_le_bytes(), seal: map.save(&mut self.sealed)? };
        }
        Ok(Root { slots: self.sealed.slots(Area::Durable).cold.slots().to_le_bytes(), ..root })
    }

    fn save(&mut self, will_shrink: bool) -> Result<()> {
        let mut root = Root { data_version: self.data_version, ..self.save_trees(0)? };
        if will_shrink {
            root.slots = self.sealed.slots(Area::Durable).end().to_le_bytes();
        }
        root.write(&mut self.sealed)?;
        self.sealed.slots(Area::Durable).commit();
        (self.root, self.changed_pages) = (root, 0);
        Ok(())
    }

    /// Moves the last pages into the gaps, in a commit of its own, and shortens the file.
    fn compact(&mut self) -> Result<()> {
        let slots = self.sealed.slots(Area::Durable);
        if u64::from(slots.cold.slots()) <= u64::from(slots.used) * 3 / 2 + SLACK_SLOTS
            || slots.is_pinned()
        {
            return Ok(());
        }
        // With room for a new copy of the trees.
        let limit = slots.used + slots.used / 16 + 16;
        let mut durable = self.maps.iter_mut().filter(|map| map.area == Area::Durable);
        durable.try_for_each(|map| map.lower(limit, &mut self.sealed))?;
        self.save(true)?;
        let cold = &mut self.sealed.slots(Area::Durable).cold;
        cold.sync()?;
        cold.resize(u32::from_le_bytes(self.root.slots))
    }
}
