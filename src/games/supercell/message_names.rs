//! The community's names for Supercell's messages. The ids are Clash of Clans'; the other games share those of logging in.

use std::sync::LazyLock;

use foldhash::HashMap;

/// Ids and names in turn, grouped by topic. Each topic lists the client's messages, then the server's.
const TOPICS: [&str; 11] = [
    // The connection
    "10099 ClientCryptoError  10100 ClientHello  10101 Login  10102 LoginUsingSession  10107 ClientCapabilities
     10108 KeepAlive  10112 AuthenticationCheck  10113 SetDeviceToken
     20000 SetEncryption  20100 ServerHello  20103 LoginFailed  20104 LoginOk  20108 KeepAliveServer
     20161 ShutdownStarted  20171 PersonalBreakStarted  20801 Notification  24104 OutOfSync  24115 ServerError
     25892 TitanDisconnected  29997 CryptoError",
    // Accounts and purchases
    "10103 CreateAccount  10116 ResetAccount  10118 AccountSwitched  10121 UnlockAccount  10150 AppleBillingRequest
     10151 GoogleBillingRequest
     20101 CreateAccountResult  20121 BillingRequestFailed  20132 UnlockAccountOk  20133 UnlockAccountFailed
     20151 AppleBillingProcessedByServer  20152 GoogleBillingProcessedByServer",
    // Other services and devices
    "14201 BindFacebookAccount  14211 UnbindFacebookAccount  14212 BindGamecenterAccount
     14262 BindGoogleServiceAccount  16000 LogicDeviceLinkCodeRequest  16001 LogicDeviceLinkMenuClosed
     16002 LogicDeviceLinkEnterCode  16003 LogicDeviceLinkConfirmYes
     24201 FacebookAccountBound  24202 FacebookAccountAlreadyBound  24214 FacebookAccountUnbound
     24211 GamecenterAccountBound  24212 GamecenterAccountAlreadyBound  20261 GoogleServiceAccountBound
     24261 GoogleServiceAccountBound  20262 GoogleServiceAccountAlreadyBound  24262 GoogleServiceAccountAlreadyBound
     26002 LogicDeviceLinkCodeResponse  26003 LogicDeviceLinkNewDeviceLinked  26004 LogicDeviceLinkCodeDeactivated
     26005 LogicDeviceLinkResponse  26007 LogicDeviceLinkDone  26008 LogicDeviceLinkError",
    // Avatars
    "10200 CreateAvatar  10201 SelectAvatar  10212 ChangeAvatarName  14600 AvatarNameCheckRequest
     14325 AskForAvatarProfile  14405 AskForAvatarStream  14418 RemoveAvatarStreamEntry
     20201 AvatarData  20202 CreateAvatarFailed  20203 CreateAvatarOk  20205 AvatarNameChangeFailed
     20206 AvatarOnlineStatusUpdated  20208 AvatarOnlineStatusList  20300 AvatarNameCheckResponse  24334 AvatarProfile
     24339 AvatarProfileFailed  24411 AvatarStream  24412 AvatarStreamEntry  24418 AvatarStreamEntryRemoved",
    // Homes
    "14101 GoHome  14102 EndClientTurn  14108 ChangeHomeName  14113 VisitHome
     24101 OwnHomeData  24109 HomeStatusList  24111 AvailableServerCommand  24112 WaitingToGoHome
     24113 VisitedHomeData  24122 VisitFailed",
    // Battles
    "14103 CancelMatchmaking  14104 AskForTargetHomeList  14106 AttackHome  14123 AttackMatchedHome  14134 AttackNpc
     14135 DuelNpc  14111 ScoutFriendlyBattle  14120 AcceptFriendlyBattle  14125 CancelChallenge
     14510 BattleEndClientTurn
     24103 AttackHomeFailed  24105 TargetHomeList  24106 AttackReportList  24107 EnemyHomeData  24121 ChallengeFailed
     24133 NpcData  25007 FriendlyScoutHomeData  25027 AttackEvent  25023 Village2AttackAvatarData
     24370 Village2AttackEntryList  24371 Village2AttackEntryUpdate  24372 Village2AttackEntryAdded
     24373 Village2AttackEntryRemoved",
    // Replays and spectators
    "14114 HomeBattleReplay  14331 HomeShareReplay  10507 StartFriendLiveSpectate  14110 StartFriendlyChallengeSpectate
     15110 Village2AttackStartSpectate
     24114 HomeBattleReplayData  24116 HomeBattleReplayFailed  24117 LiveReplayFailed  24118 LiveReplayHeader
     24119 LiveReplayData  24126 LiveReplayEnd  24125 AttackSpectatorCount",
    // Friends
    "10501 AcceptFriend  10502 AddFriend  10503 AskForAddableFriends  10504 AskForFriendList  10506 RemoveFriend
     10509 AddFriendByAvatarNameAndCode  10512 AskForPlayingGamecenterFriends  10513 AskForPlayingFacebookFriends
     20105 FriendList  20106 FriendListUpdate  20107 AddableFriends  20109 FriendOnlineStatus  20110 FriendLoggedIn
     20111 FriendLoggedOut  20112 AddFriendError  20501 AcceptFriendError",
    // Chat and mail
    "10117 ReportUser  10206 SendChatToAvatar  14715 SendGlobalChatLine  14315 ChatToAllianceStream
     14330 SendAllianceMail  10901 AskForMailList  10904 TakeMailAttachments  10905 InboxOpened
     20117 ReportUserStatus  20118 ChatAccountBanStatus  24715 GlobalChatLine  24311 AllianceStream
     24312 AllianceStreamEntry  24318 AllianceStreamEntryRemoved  20903 MailList",
    // Alliances
    "14301 CreateAlliance  14302 AskForAllianceData  14303 AskForJoinableAlliancesList  14324 SearchAlliances
     14305 JoinAlliance  14317 RequestJoinAlliance  14321 RespondToAllianceJoinRequest  14322 SendAllianceInvitation
     14323 JoinAllianceUsingInvitation  14306 ChangeAllianceMemberRole  14307 KickAllianceMember  14308 LeaveAlliance
     14309 AskForAllianceUnitDonations  14310 DonateAllianceUnit  14316 ChangeAllianceSettings
     14341 AskForAllianceBookmarksFullData  14343 AddAllianceBookmark  14344 RemoveAllianceBookmark
     24301 AllianceData  24304 JoinableAllianceList  24310 AllianceList  24332 AllianceCreateFailed
     24333 AllianceChangeFailed  24302 AllianceJoinFailed  24303 AllianceJoinOk  24319 AllianceJoinRequestOk
     24320 AllianceJoinRequestFailed  24321 AllianceInvitationSendFailed  24322 AllianceInvitationSentOk
     24305 AllianceLeaveOk  24306 ChangeAllianceMemberRoleOk  24307 KickAllianceMemberOk  24308 AllianceMember
     24309 AllianceMemberRemoved  20207 AllianceOnlineStatusUpdated  24324 AllianceFullEntryUpdate
     24340 BookmarksList  24341 AllianceBookmarksFullData  24325 AllianceWarSearchData  24329 AllianceWarData
     24335 AllianceWarFullEntry  24337 AllianceWarDataFailed  24338 AllianceWarHistory  25006 AllianceWarEvent",
    // Rankings
    "14401 AskForAllianceRankingList  14403 AskForAvatarRankingList  14404 AskForAvatarLocalRankingList
     14406 AskForAvatarLastSeasonRankingList  14408 AskForAvatarDuelLastSeasonRankingList  14503 AskForLeagueMemberList
     24401 AllianceRankingList  24402 AllianceLocalRankingList  24403 AvatarRankingList  24404 AvatarLocalRankingList
     24405 AvatarLastSeasonRankingList  24407 AvatarDuelLocalRankingList  24408 AvatarDuelLastSeasonRankingList
     24409 AvatarDuelRankingList  24503 LeagueMemberList",
];

static NAMES: LazyLock<HashMap<u16, &str>> = LazyLock::new(|| {
    let mut words = TOPICS.iter().flat_map(|topic| topic.split_whitespace());
    let mut names = HashMap::default();
    while let (Some(id), Some(name)) = (words.next(), words.next()) {
        names.insert(id.parse().expect("ids and names alternate"), name);
    }
    names
});

/// Returns `None` for an id that has no known name.
pub(super) fn message_name(id: u16) -> Option<&'static str> {
    NAMES.get(&id).copied()
}

/// Returns the meaning of a `LoginFailed`'s `code`, if it is known.
pub(super) fn login_failure(code: i64) -> Option<&'static str> {
    Some(match code {
        7 => "content outdated",
        8 => "client outdated",
        9 => "redirect",
        10 => "maintenance",
        11 => "banned",
        12 => "personal break",
        13 => "account locked",
        _ => return None,
    })
}
