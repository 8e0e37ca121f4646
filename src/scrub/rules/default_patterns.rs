//! The keys and headers that are secret in any game. The patterns are written as those of [`Secrets`] are.
//!
//! [`Secrets`]: crate::scrub::Secrets

use crate::scrub::secret_class::SecretClass;

/// Each list with its class. Where several patterns match, the first counts.
pub(super) const DEFAULT_LISTS: [(SecretClass, &str); 12] = [
    (SecretClass::Keep, KEPT),
    (SecretClass::LikelyToken, CREDENTIALS),
    (SecretClass::LikelyToken, DEVICES),
    (SecretClass::LikelyToken, PLATFORM_CREDENTIALS),
    (SecretClass::Token, CREDENTIAL_HEADERS),
    (SecretClass::Address, ADDRESSES),
    (SecretClass::Id, ACCOUNTS),
    (SecretClass::Name, "*user_name *nick_name *player_name personaname realname+steamid"),
    (SecretClass::Detail, "fb_sig_*"),
    (SecretClass::Signature, "sign st"),
    (SecretClass::Code, CODES),
    (SecretClass::Mention, "nick login user users u who author friend friends players profile profiles"),
];

/// Exceptions to the wildcards below, and values that a client or server must get back unchanged.
const KEPT: &str = "
    header:sec-websocket-key header:sec-websocket-accept header:content-length header:content-type
    header:content-encoding header:transfer-encoding header:connection header:upgrade header:accept* header:date
    header:cache-control header:pragma header:vary header:keep-alive header:strict-transport-security
    transport+EIO
    fb_sig_in_canvas fb_sig_in_iframe fb_sig_in_new_facebook fb_sig_in_profile_tab fb_sig_added fb_sig_app_id
    fb_sig_expires fb_sig_ext_perms fb_sig_locale fb_sig_request_method fb_sig_time";

const CREDENTIALS: &str = "
    *password *passwd *passphrase *passcode password_confirm* *password1 *password2 *password_hash *pwd
    pass user_pass login_pass old_pass new_pass pw user_pw login_pw old_pw new_pw otp pin pin_code
    *token token_value *token_hash access_tokens refresh_tokens auth_tokens api_tokens bearer jwt client_assertion
    *secret secrets *secret_key *private_key *api_key *access_key *credential *credentials
    auth authorization *auth_key *auth_code code_verifier code+state code+grant_type code+redirect_uri x*auth
    ticket *session_ticket *auth_ticket *login_ticket sid session *session_id *sessid *session_key
    *csrf* *xsrf* sig *signature cookie cookies set-cookie *email *email_address";

const DEVICES: &str = "*device_id *udid idfa idfv imei android_id advertising_id mac_address device_unique_identifier";

/// The signed parameters of social platforms, a line each for Facebook; OAuth 1 and OpenSocial; VK, OK and Mail.ru; Steam; Tencent, Telegram and Game Center.
/// Their other credentials, and Kongregate's, have names that [`CREDENTIALS`] covers.
const PLATFORM_CREDENTIALS: &str = "
    *signed_request fb_sig fb_sig_ss fb_dtsg appsecret_proof fbs_* fbsr_*
    oauth_verifier oauth_consumer_key oauth_body_hash oauth_session_handle xoauth_as_hash
    auth_sig sign+vk_app_id sign+vk_user_id sign+api_id hash+api_id api_result+api_id
    steam_login* steam_ticket *app_ticket claimed_id identity+claimed_id assoc_handle
    openkey pfkey hash+auth_date salt+public_key_url";

const CREDENTIAL_HEADERS: &str = "
    header:*token* header:*secret* header:*password* header:*-key header:*auth header:*authentication
    header:*authorization header:*session* header:sid header:*csrf* header:*xsrf* header:*signature*
    header:*signed-request header:*credential* header:*jwt* header:*ticket* header:*device-id header:*udid header:*idfa";

const ADDRESSES: &str = "
    ip ip_address client_ip remote_addr
    header:x-forwarded-for header:forwarded header:*-real-ip header:*-client-ip header:*-connecting-ip";

const ACCOUNTS: &str = "
    user_id account_id viewer_id header:*user-id header:*viewer-id
    facebook_id fb_id fb_uid fb_user_id fb_sig_*user fb_sig_friends
    opensocial_owner_id opensocial_viewer_id xoauth_requestor_id
    vk_user_id vk_profile_id logged_user_id vid+session_key oid+session_key
    kongregate_id kongregate_user_id *steam_id steam_ids steam_id64 game_center_id google_id openid";

/// Keys whose values are usually the protocol's own codes.
const CODES: &str = "
    *type *kind *action *cmd cmd_name *command *event event_name op opcode *method method_name *mode *state *status
    *code category class element rarity phase";
